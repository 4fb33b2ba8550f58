"""A tiny test env that any algorithm should solve in seconds, with each kind of action."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.signature import Spaces
from rlrun.core.spaces import ActionSpace, Choices, Continuous
from rlrun.core.types import Key, Outcome

Kind = Literal["discrete", "masked", "continuous"]
State = tuple[Array, Array]
"""The cue, and the time."""

CUES = 3
BEST_RETURN = 3.0
ACTIONS: dict[Kind, ActionSpace] = {
    "discrete": Choices((3,), (-1,), ()),
    "masked": Choices.of((4, 2)),
    "continuous": Continuous((0.0, -3.0), (1.0, 5.0), (2,)),
}
# Well inside the box: a Gaussian's mean that drifts past a bound gets no gradient.
POINTS = ((0.3, 2.6), (0.7, -0.6), (0.5, 1.0))


@component
class Cue:
    """Shows one of three cues at each of three steps, with a reward of up to 1 for each answer.

    `discrete`: name the cue, with choices that start at -1.
    `masked`: in two dimensions. The first has a fourth choice, and a masked one gives a NaN reward.
    `continuous`: come close to a point of an asymmetric Box.
    """

    kind: Kind = "discrete"
    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        return Spaces(Choices.of(CUES), ACTIONS[self.kind], masked=self.kind == "masked")

    def reset(self, key: Key) -> tuple[State, Array]:
        cue = jax.random.randint(key, (), 0, CUES)
        return (cue, jnp.int32(0)), cue

    def step(self, state: State, action: Array, key: Key) -> tuple[State, Outcome]:
        (cue, time), (_, next_cue) = state, self.reset(key)
        outcome = Outcome(next_cue, self.reward(cue, action), time == 2, jnp.bool(False))
        return (next_cue, time + 1), outcome

    def action_mask(self, state: State) -> tuple[Array, Array]:
        return jnp.arange(4) != state[0] + 1, jnp.ones(2, bool)

    def reward(self, cue: Array, action: Array) -> Array:
        if self.kind == "discrete":
            return 1.0 * (action == cue - 1)
        if self.kind == "masked":
            right = (action == jnp.array([cue, cue % 2])).mean()
            return jnp.where(action[0] == cue + 1, jnp.nan, right)
        return 1 - 4 * (((action - jnp.array(POINTS)[cue]) / jnp.array([1, 8])) ** 2).sum()
