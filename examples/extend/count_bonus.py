"""An add-on: a reward for observations that the learner has rarely seen."""

import jax
import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class CountBonus:
    """Adds scale / sqrt(count) to each reward, counting observations by a random hash."""

    spaces: rlrun.Spaces  # Filled in by the run.
    scale: parts.NonNegative = 0.1
    bits: parts.Count = 12

    def init(self, key):
        blank = jax.tree.map(lambda array: array[None], self.spaces.blank_obs().value)
        width = parts.flatten(self.spaces, blank).shape[-1]
        planes = jax.random.normal(key, (width, self.bits))
        return {"planes": planes, "counts": jnp.zeros(2**self.bits)}

    def rewrite(self, state, batch, step):
        next_obs = parts.join_time(batch.window.next_obs)  # [batch, time] becomes one axis.
        sides = parts.flatten(self.spaces, next_obs.value) @ state["planes"] > 0
        cells = (sides @ 2 ** jnp.arange(self.bits)).reshape(batch.valid.shape)
        counts = state["counts"].at[cells].add(batch.valid)
        bonus = self.scale / jnp.sqrt(jnp.maximum(counts[cells], 1))
        window = batch.window._replace(reward=batch.window.reward + bonus)
        metrics = {"count_bonus": bonus.mean()}
        return {**state, "counts": counts}, batch._replace(window=window), metrics
