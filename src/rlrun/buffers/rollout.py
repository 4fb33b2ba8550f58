"""The newest steps of every env, for on-policy learners."""

from typing import ClassVar

import jax.numpy as jnp

from rlrun.buffers.ring import SEQUENCE_LENGTH, Ring, RingBuffer
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import SequenceLength
from rlrun.core.types import Batch, Key, Transition
from rlrun.protocols import DataKind, Learner


@component
class Rollout(RingBuffer):
    """The rollout buffer of on-policy learners. A batch is one long window for each env.

    Attributes:
        rollout: The steps per env in one iteration.
        learner: Its `window - 1` earlier steps are kept too, so each new step ends a whole window.
        sequence_length: With `model.memory`, the fewest steps that a gradient spans, rounded up to
            divide the rollout. None: all.
    """

    gives: ClassVar[DataKind] = "rollout"

    rollout: int
    learner: Learner
    sequence_length: SequenceLength | None = SEQUENCE_LENGTH

    def init(self, example: Transition) -> Ring:
        return Ring.empty(example, self.rollout + self.learner.window - 1)

    def sample(self, state: Ring, window: int, key: Key, step: Step) -> Batch:
        return state.windows(
            jnp.full(state.envs, state.slots - 1), jnp.arange(state.envs), state.slots
        )
