"""A task with parameterised actions, after the Moving of Fan et al. 2019."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.core.component import component
from rlrun.core.fields import Count, Positive
from rlrun.core.record import Record
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices, Continuous, Parts
from rlrun.spaces.signature import Spaces

ACCELERATE, TURN, BRAKE = range(3)
MOST_ACCELERATION, BRAKING, MOST_TURN = 0.03, 0.02, np.pi / 2
STEP_COST = 0.01


class State(Record):
    place: Array
    heading: Array
    speed: Array
    target: Array


@component
class Moving:
    """Drive to a target in a square of side 2, and stop on it, for 1. Leaving the square costs 1.

    An action is a choice, and the two parameters of which it uses at most one: accelerate by 0 to
    1, turn by -1 to 1, or brake. A step also pays the distance gained, less a small cost. The
    observation is the place, the heading, the speed, and the target as seen from the vehicle.
    """

    radius: Positive = 0.1
    max_episode_steps: Count = 100
    spaces = Spaces(Box((9,)), Parts((Choices.of(3), Continuous((0.0, -1.0), (1.0, 1.0), (2,)))))

    def reset(self, key: Key) -> tuple[State, Array]:
        draws = jax.random.uniform(key, (5,), minval=-1)
        state = State(0.9 * draws[:2], np.pi * draws[2], jnp.float32(0), 0.8 * draws[3:])
        return state, self._observe(state)

    def step(self, state: State, action: tuple[Array, Array], key: Key) -> tuple[State, Outcome]:
        choice, (acceleration, turn) = action
        heading = state.heading + (choice == TURN) * turn * MOST_TURN
        change = (choice == ACCELERATE) * acceleration * MOST_ACCELERATION
        speed = jnp.maximum(state.speed + change - (choice == BRAKE) * BRAKING, 0)
        after = State(state.place + speed * _direction(heading), heading, speed, state.target)
        before, distance = (jnp.linalg.norm(s.target - s.place) for s in (state, after))
        has_stopped = (distance < self.radius) & (speed == 0)
        has_left = (jnp.abs(after.place) > 1).any()
        reward = before - distance - STEP_COST + has_stopped - has_left
        info = {"is_success": has_stopped}
        return after, Outcome(
            self._observe(after), reward, has_stopped | has_left, jnp.bool(False), info=info
        )

    def render(self, state: State) -> NDArray[Any]:
        places = np.stack(np.meshgrid(*[np.linspace(-1, 1, 240)] * 2), axis=-1)
        picture = np.full((240, 240, 3), 235)
        picture[np.linalg.norm(places - state.target, axis=-1) < self.radius] = (60, 170, 90)
        picture[np.linalg.norm(places - state.place, axis=-1) < 0.03] = (50, 110, 220)
        return picture

    def _observe(self, state: State) -> Array:
        offset, direction = state.target - state.place, _direction(state.heading)
        distance = jnp.linalg.norm(offset)
        bearing = jnp.arctan2(offset[1], offset[0]) - state.heading
        seen = jnp.stack([state.speed, distance, distance < self.radius])
        return jnp.concatenate([state.place, direction, seen, _direction(bearing)])


def _direction(angle: Array) -> Array:
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)])
