"""The mountain car (Moore 1990), with the constants of Gymnasium's `MountainCar-v0`."""

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces

LEFT_WALL, GOAL, RIGHT_WALL = -1.2, 0.5, 0.6
MAX_SPEED = 0.07
ENGINE, GRAVITY = 0.001, 0.0025


@component
class MountainCar:
    """The state is the observation: position and velocity."""

    max_episode_steps: Count = 200
    twin = "MountainCar-v0"

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((2,)), Choices.of(3))

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0])
        return state, state

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        position, velocity = state
        push = ENGINE * (action - 1) - GRAVITY * jnp.cos(3 * position)
        velocity = jnp.clip(velocity + push, -MAX_SPEED, MAX_SPEED)
        position = jnp.clip(position + velocity, LEFT_WALL, RIGHT_WALL)
        velocity = jnp.where(position <= LEFT_WALL, jnp.maximum(velocity, 0), velocity)
        state = jnp.stack([position, velocity])
        arrived = (position >= GOAL) & (velocity >= 0)
        return state, Outcome(state, jnp.float32(-1), arrived, jnp.bool(False))
