"""CartPole (Barto, Sutton and Anderson 1983), with the constants of Gymnasium's `CartPole-v1`."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_POLE = 0.5
FORCE = 10.0
SECONDS_PER_STEP = 0.02
MAX_POSITION = 2.4
MAX_ANGLE = math.radians(12)


@component
class CartPole:
    """The state is the observation: position, velocity, angle and angular velocity."""

    max_episode_steps: Count = 500
    twin = "CartPole-v1"

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((4,)), Choices.of(2))

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)
        return state, state

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        _, velocity, angle, spin = state
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        force = jnp.where(action == 1, FORCE, -FORCE)
        free_acceleration = (force + POLE_MASS * HALF_POLE * spin**2 * sin) / TOTAL_MASS
        inertia = HALF_POLE * (4 / 3 - POLE_MASS * cos**2 / TOTAL_MASS)
        spin_rate = (GRAVITY * sin - cos * free_acceleration) / inertia
        acceleration = free_acceleration - POLE_MASS * HALF_POLE * spin_rate * cos / TOTAL_MASS
        state = state + SECONDS_PER_STEP * jnp.stack([velocity, acceleration, spin, spin_rate])
        fell = (jnp.abs(state[0]) > MAX_POSITION) | (jnp.abs(state[2]) > MAX_ANGLE)
        return state, Outcome(state, jnp.float32(1), terminated=fell, truncated=jnp.bool(False))
