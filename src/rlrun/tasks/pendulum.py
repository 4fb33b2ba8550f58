"""Swinging up a pendulum, with the constants of Gymnasium's `Pendulum-v1`."""

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Continuous
from rlrun.spaces.signature import Spaces

MAX_TORQUE = 2.0
MAX_SPIN = 8.0
SECONDS_PER_STEP = 0.05


@component
class Pendulum:
    """A rod of unit mass and length. The state is its angle from upright and angular velocity."""

    g: float = 10.0
    max_episode_steps: Count = 200
    twin = "Pendulum-v1"

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((3,)), Continuous((-MAX_TORQUE,), (MAX_TORQUE,), (1,)))

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (2,), minval=-1) * jnp.array([jnp.pi, 1])
        return state, _observe(state)

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        (angle, spin), torque = state, action[0]
        cost = wrap_angle(angle) ** 2 + 0.1 * spin**2 + 0.001 * torque**2
        spin_rate = 1.5 * self.g * jnp.sin(angle) + 3 * torque
        spin = jnp.clip(spin + SECONDS_PER_STEP * spin_rate, -MAX_SPIN, MAX_SPIN)
        state = jnp.stack([angle + SECONDS_PER_STEP * spin, spin])
        return state, Outcome(_observe(state), -cost, jnp.bool(False), jnp.bool(False))


def wrap_angle(angle: Array) -> Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


def _observe(state: Array) -> Array:
    return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])
