"""A learner: DQN with another TD target."""

import jax
import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class Mellowmax(parts.DQNLearner):
    """Bootstraps from log(mean(exp(ωQ))) / ω in place of max Q (Asadi and Littman 2017)."""

    omega: parts.Positive = 10.0

    def td_target(self, transition, next_q, selector):
        legal = self.spaces.legal(transition.next_obs)  # [batch, dim, choice], as next_q is.
        total = jax.nn.logsumexp(parts.mask_logits(self.omega * next_q, legal), axis=-1)
        return transition.bootstrap((total - jnp.log(legal.sum(axis=-1))) / self.omega)
