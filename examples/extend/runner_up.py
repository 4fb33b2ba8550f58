"""A policy: exploring among the two best choices."""

import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class RunnerUp:
    """With probability `eps`, a dimension tosses a coin between its two best legal choices."""

    takes = "values"

    eps: parts.Fraction = 0.2

    def sample(self, values, mask, key, step):
        values = parts.mask_logits(values, mask)  # [env, dim, choice]
        better = jnp.sum(values[..., None, :] > values[..., None], axis=-1)
        return parts.Decision(parts.explore(key, better < 1, mask & (better < 2), self.eps))

    def predict(self, values, mask):
        return parts.greedy(values, mask)

    def schedules(self, step):
        return {}
