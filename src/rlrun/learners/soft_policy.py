"""What soft Q-learning and Munchausen targets (Vieillard et al. 2020) add to a reward."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from rlrun.core.types import Obs
from rlrun.learners.off_policy import NStepTransition
from rlrun.ops import targets
from rlrun.ops.distributions import Categorical
from rlrun.spaces.signature import Spaces


class SoftPolicy(NamedTuple):
    """π = softmax(Q / τ) of a target network. Its bonuses are `[batch, dim]`.

    Attributes:
        temperature: τ: one number or, where the values differ in scale, `[dim]`.
        munchausen: The weight α of τ log π, or 0.
        floor: The lowest τ log π.
    """

    spaces: Spaces
    q_values: Callable[[Obs], Array]
    temperature: Array | float
    munchausen: float
    floor: Array | float

    def over(self, q: Array, obs: Obs) -> Categorical:
        return Categorical.of(q / jnp.expand_dims(self.temperature, -1), self.spaces.legal(obs))

    def bonus(self, transition: NStepTransition) -> Array:
        """α τ log π(a | s), and `bonus_between`."""
        q, legal = self.q_values(transition.obs), self.spaces.legal(transition.obs)
        bonus = targets.munchausen_bonus(q, transition.action, legal, self.temperature, self.floor)
        return self.munchausen * bonus + self.bonus_between(transition)

    def bonus_between(self, transition: NStepTransition) -> Array | float:
        """What π earns at the states within an n-step return."""
        if (between := transition.between) is None:
            return 0.0
        q, legal = self.q_values(between.obs), self.spaces.legal(between.obs)
        bonus = targets.soft_bonus(q, legal, self.temperature, self.munchausen, self.floor)
        return between.discounted_sum(bonus)
