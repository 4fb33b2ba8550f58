"""Uniform replay, on the device or in host memory."""

import math
from typing import ClassVar

import jax
from jax import Array

from rlrun.buffers.ring import Ring
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Count, PositiveSteps
from rlrun.core.protocols import DataKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Batch, Feedback, Key, Transition


@component
class UniformReplay:
    gives: ClassVar[DataKind] = "replay"
    in_host_memory: ClassVar[bool] = False

    spaces: Spaces
    capacity: PositiveSteps
    batch_size: Count

    def init(self, example: Transition) -> Ring:
        if self.batch_size > self.capacity:
            raise UsageError(
                f"buffer.batch_size ({self.batch_size}) must be at most "
                f"buffer.capacity ({self.capacity})."
            )
        return Ring.empty(example, math.ceil(self.capacity / len(example.reward)), self.spaces)

    def add(self, state: Ring, transitions: Transition) -> Ring:
        return state.add(transitions)

    def sample(self, state: Ring, window: int, key: Key, step: Step) -> Batch:
        return uniform_windows(state, self.batch_size, window, key)

    def reprioritize(self, state: Ring, batch: Batch, feedback: Feedback) -> Ring:
        return state

    def truncate(self, state: Ring, envs: Array) -> Ring:
        return state.truncate(envs)


@component
class HostReplay(UniformReplay):
    """The same replay, kept off the accelerator. Only its batches are sent there."""

    in_host_memory: ClassVar[bool] = True


def uniform_windows(ring: Ring, count: int, length: int, key: Key) -> Batch:
    """Start a window at each of `count` transitions, drawn uniformly with replacement."""
    draws = jax.random.randint(key, (count,), 0, ring.filled * ring.envs)
    return ring.windows(draws // ring.envs, draws % ring.envs, length)
