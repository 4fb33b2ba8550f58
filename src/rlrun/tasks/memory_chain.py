"""The memory chain of bsuite (Osband et al. 2020), with any length and any number of cues."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces

State = tuple[Array, Array]
"""The cue, and the time."""


@component
class MemoryChain:
    """Shows a cue at the first step, and asks for it `length` steps later, for 1 or -1.

    An observation is the cue as one-hot, or zeros, and then whether this step asks.
    """

    length: Count = 8
    cues: Annotated[int, Meta(ge=2, le=2**16)] = 2
    max_episode_steps = None

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((self.cues + 1,)), Choices.of(self.cues))

    def reset(self, key: Key) -> tuple[State, Array]:
        state = (jax.random.randint(key, (), 0, self.cues), jnp.int32(0))
        return state, self._observe(*state)

    def step(self, state: State, action: Array, key: Key) -> tuple[State, Outcome]:
        cue, time = state
        asked = time == self.length
        right = asked & (action == cue)
        outcome = Outcome(
            self._observe(cue, time + 1),
            reward=2.0 * right - asked,
            terminated=asked,
            truncated=jnp.bool(False),
            info={"is_success": right},
        )
        return (cue, time + 1), outcome

    def _observe(self, cue: Array, time: Array) -> Array:
        return jnp.append(jax.nn.one_hot(cue, self.cues) * (time == 0), time == self.length)
