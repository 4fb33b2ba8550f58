"""Uniform replay, on the device or in host memory."""

import math
from dataclasses import field
from typing import ClassVar

from rlrun.buffers.ring import BURN_IN, SEQUENCE_LENGTH, Ring, RingBuffer
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import BurnIn, Count, PositiveSteps, SequenceLength
from rlrun.core.types import Batch, Key, Transition
from rlrun.protocols import DataKind
from rlrun.spaces.signature import Spaces


@component
class UniformReplay(RingBuffer):
    """A replay buffer on the device, sampled uniformly with replacement. Its state is a `Ring`.

    Attributes:
        spaces: The env's spaces.
        capacity: The transitions that it holds, over all envs.
        batch_size: The windows in one batch.
        sequence_length: With `model.memory`, the steps of a window that are learnt from.
        burn_in: With `model.memory`, the steps before those, which only update the carry.
        episode_steps: With images, it holds its capacity if episodes are this long on average.
            None stands for 50, but a new run measures it.
    """

    gives: ClassVar[DataKind] = "replay"

    spaces: Spaces
    capacity: PositiveSteps = 100_000
    batch_size: Count = 64
    sequence_length: SequenceLength = field(default=SEQUENCE_LENGTH, kw_only=True)
    burn_in: BurnIn = field(default=BURN_IN, kw_only=True)
    episode_steps: Count | None = field(default=None, kw_only=True)

    def init(self, example: Transition) -> Ring:
        """An empty ring for transitions like `example`, which holds one of each env."""
        return empty_replay(
            example, self.spaces, self.capacity, self.batch_size, self.episode_steps
        )

    def sample(self, state: Ring, window: int, key: Key, step: Step) -> Batch:
        """`batch_size` windows of `window` consecutive transitions, drawn with `key`."""
        return state.draw(self.batch_size, window, key)


@component
class HostReplay(UniformReplay):
    """`UniformReplay` in host memory, with the same fields. Only its batches go to the device."""

    in_host_memory: ClassVar[bool] = True


def empty_replay(
    example: Transition, spaces: Spaces, capacity: int, batch_size: int, episode_steps: int | None
) -> Ring:
    if batch_size > capacity:
        raise UsageError(
            f"buffer.batch_size ({batch_size}) must be at most buffer.capacity ({capacity})."
        )
    return Ring.empty(example, math.ceil(capacity / len(example.reward)), spaces, episode_steps)
