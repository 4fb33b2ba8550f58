"""The two-step game of Rashid et al. 2018, whose values no sum of two agents' values can hold."""

import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces

NAMES = ("first", "second")
PAYOFFS = (((0, 0), (0, 0)), ((7, 7), (7, 7)), ((0, 1), (1, 8)))
"""By the state and both actions."""


@component
class TwoStep:
    """The first agent's first action picks one of two matrix games, which both then play."""

    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        return Spaces.of_team(dict.fromkeys(NAMES, Spaces(Choices.of(3), Choices.of(2))))

    def reset(self, key: Key) -> tuple[Array, dict[str, Array]]:
        return jnp.int32(0), dict.fromkeys(NAMES, jnp.int32(0))

    def step(self, state: Array, actions: dict[str, Array], key: Key) -> tuple[Array, Outcome]:
        first, second = (actions[name] for name in NAMES)
        reward, game = jnp.array(PAYOFFS)[state, first, second], 1 + first
        return game, Outcome(dict.fromkeys(NAMES, game), reward, state > 0, jnp.bool(False))
