"""Uniform replay, on the device or in host memory."""

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from rlrun.buffers.ring import BURN_IN, SEQUENCE_LENGTH, Ring, RingBuffer
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import BurnIn, Count, PositiveSteps, SequenceLength
from rlrun.core.types import Batch, Key, Transition
from rlrun.protocols import DataKind
from rlrun.spaces.signature import Spaces


@component
class SequenceReplay(RingBuffer):
    """The base of every buffer that samples.

    Attributes:
        sequence_length: With `model.memory`, the steps of a sequence that are learnt from.
        burn_in: With `model.memory`, the steps before those, which only bring the carry up to date.
    """

    _: KW_ONLY
    sequence_length: SequenceLength = SEQUENCE_LENGTH
    burn_in: BurnIn = BURN_IN


@component
class UniformReplay(SequenceReplay):
    """A replay buffer on the device, sampled uniformly with replacement. Its state is a `Ring`.

    Attributes:
        spaces: The env's spaces.
        capacity: The transitions that it holds, over all envs.
        batch_size: The windows in one batch. With `model.memory`, each is a sequence.
        episode_steps: With images, it holds its capacity while episodes are this long on average.
            None: a new run measures that by random play.
    """

    gives: ClassVar[DataKind] = "replay"

    spaces: Spaces
    capacity: PositiveSteps = 100_000
    batch_size: Count = 64
    _: KW_ONLY
    episode_steps: Count | None = None

    def init(self, example: Transition) -> Any:
        """An empty ring for transitions like `example`, which holds one of each env."""
        if self.batch_size > self.capacity:
            raise UsageError(
                f"buffer.batch_size ({self.batch_size}) must be at most buffer.capacity "
                f"({self.capacity})."
            )
        slots = math.ceil(self.capacity / len(example.reward))
        return Ring.empty(example, slots, self.spaces, self.episode_steps)

    def sample(self, state: Any, window: int, key: Key, step: Step) -> Batch:
        """`batch_size` windows of `window` consecutive transitions, drawn with `key`."""
        ring: Ring = state
        return ring.draw(self.batch_size, window, key)


@component
class HostReplay(UniformReplay):
    """`UniformReplay` in host memory, with the same fields. Only its batches go to the device."""

    in_host_memory: ClassVar[bool] = True
