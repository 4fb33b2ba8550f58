"""Bit flipping (Andrychowicz et al. 2017): a reward that gets exponentially rarer with size."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces


@component
class BitFlip:
    """The state is the observation: the bits, then the goal.

    Matching the goal within `bits` flips gives a reward of 1.
    """

    bits: Count = 6
    goal_rows: ClassVar[tuple[int, int]] = (0, 1)

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((2, self.bits), "bool"), Choices.of(self.bits))

    @property
    def max_episode_steps(self) -> int:
        return self.bits

    def reset(self, key: Key) -> tuple[Array, Array]:
        start, differs = jax.random.bernoulli(key, shape=(2, self.bits))
        differs |= ~differs.any()  # The start is never the goal.
        state = jnp.stack([start, start ^ differs])
        return state, state

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        state = jnp.stack([state[0] ^ (jnp.arange(self.bits) == action), state[1]])
        matched = self.compute_terminated(*state)
        return state, Outcome(state, self.compute_reward(*state), matched, jnp.bool(False))

    def compute_terminated(
        self, achieved_goal: Array, desired_goal: Array, info: Any = None
    ) -> Array:
        return (achieved_goal == desired_goal).all()

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any = None) -> Array:
        return self.compute_terminated(achieved_goal, desired_goal).astype(jnp.float32)

    def render(self, state: NDArray[Any]) -> NDArray[Any]:
        return np.where(state[..., None], (240, 200, 60), (40, 40, 50))
