"""The acrobot (Sutton and Barto 1998, section 11.3), with the constants of `Acrobot-v1`."""

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces
from rlrun.tasks.pendulum import wrap_angle

GRAVITY = 9.8
SECONDS_PER_STEP = 0.2
MAX_TURNS_PER_SECOND = (2.0, 4.5)


@component
class Acrobot:
    """Two links of unit mass, length and inertia. The state is their angles, then velocities."""

    max_episode_steps: Count = 500
    twin = "Acrobot-v1"

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((6,)), Choices.of(3))

    def reset(self, key: Key) -> tuple[Array, Array]:
        state = jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)
        return state, _observe(state)

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        moved = _runge_kutta(state, action - 1.0)
        max_spin = 2 * jnp.pi * jnp.array(MAX_TURNS_PER_SECOND)
        state = jnp.concatenate([wrap_angle(moved[:2]), jnp.clip(moved[2:], -max_spin, max_spin)])
        tip_is_up = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return state, Outcome(_observe(state), tip_is_up - 1.0, tip_is_up, jnp.bool(False))


def _derivatives(state: Array, torque: Array) -> Array:
    """Solve the equations of motion, mass matrix times accelerations equals forces."""
    shoulder, elbow, shoulder_spin, elbow_spin = state
    cos, sin = jnp.cos(elbow), jnp.sin(elbow)
    mass_11, mass_12, mass_22 = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
    lower_weight = 0.5 * GRAVITY * jnp.sin(shoulder + elbow)
    weight = 1.5 * GRAVITY * jnp.sin(shoulder) + lower_weight
    force_1 = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin) - weight
    force_2 = torque - 0.5 * sin * shoulder_spin**2 - lower_weight
    determinant = mass_11 * mass_22 - mass_12**2
    shoulder_rate = (mass_22 * force_1 - mass_12 * force_2) / determinant
    elbow_rate = (mass_11 * force_2 - mass_12 * force_1) / determinant
    return jnp.stack([shoulder_spin, elbow_spin, shoulder_rate, elbow_rate])


def _runge_kutta(state: Array, torque: Array) -> Array:
    k = [_derivatives(state, torque)]
    for fraction in (0.5, 0.5, 1.0):
        k.append(_derivatives(state + fraction * SECONDS_PER_STEP * k[-1], torque))
    return state + SECONDS_PER_STEP / 6 * (k[0] + 2 * (k[1] + k[2]) + k[3])


def _observe(state: Array) -> Array:
    directions = jnp.stack([jnp.cos(state[:2]), jnp.sin(state[:2])], axis=1)
    return jnp.concatenate([directions.ravel(), state[2:]])
