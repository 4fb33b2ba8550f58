"""A learner: Q-learning with a new loss."""

import jax
import jax.numpy as jnp

import rlrun
from rlrun import parts


@rlrun.component
class Mellowmax(parts.QLearner):
    """Bootstraps from log(mean(exp(ωQ))) / ω in place of max Q (Asadi and Littman 2017)."""

    omega: parts.Positive = 10.0

    def goals(self, jump, estimates, picks):
        legal = self.spaces.legal(jump.next_obs)  # [batch, dim, choice], as the estimates are.
        total = jax.nn.logsumexp(parts.hide_illegal(self.omega * estimates, legal), axis=-1)
        return jump.goal((total - jnp.log(legal.sum(axis=-1))) / self.omega)
