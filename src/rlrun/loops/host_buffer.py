"""A buffer that stays in host memory while the learner runs on an accelerator.

The host stores each step and draws the iteration's batches. On the device, `StagedBuffer` hands
them to the agent one by one, so the agent runs unchanged.
"""

import dataclasses
import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.agent import Agent
from rlrun.buffers.ring import RingBuffer
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.streams import Stream
from rlrun.core.types import Batch, Feedback, Key, PyTree, Transition
from rlrun.protocols import DataKind
from rlrun.system import runtime


class Staged(NamedTuple):
    batches: Batch
    used: Array
    errors: Array
    """`[update, batch]`: the learner's errors, for the host's priorities. NaN if it gave none."""


@component
class StagedBuffer:
    gives: ClassVar[DataKind] = "replay"
    in_host_memory: ClassVar[bool] = False

    agent: Agent
    """The agent with the real buffer."""

    @staticmethod
    def replacing_buffer_of(agent: Agent) -> Agent:
        return dataclasses.replace(agent, buffer=StagedBuffer(agent))

    def init(self, example: Transition) -> Staged:
        def staged() -> PyTree:
            return _draw(self.agent, jnp.uint32(0), Step.at(0), self.agent.buffer.init(example))

        shapes: Staged = jax.eval_shape(staged)
        return trees.each(jnp.zeros_like, shapes)

    def add(self, state: Staged, transitions: Transition) -> Staged:
        return state

    def sample(self, state: Staged, window: int, key: Key, step: Step) -> Batch:
        return trees.each(lambda batches: batches[state.used], state.batches)

    def reprioritize(self, state: Staged, batch: Batch, feedback: Feedback) -> Staged:
        if feedback.errors is not None:
            state = state._replace(errors=state.errors.at[state.used].set(feedback.errors))
        return state._replace(used=state.used + 1)

    def truncate(self, state: Staged, envs: Array) -> Staged:
        return state


class HostBuffer:
    state: PyTree

    def __init__(self, agent: Agent, seed: int) -> None:
        self.put = functools.partial(jax.device_put, device=runtime.host_device())
        self.agent, self.seed = self.put(agent), np.uint32(seed)
        method: Any = type(agent.buffer).reprioritize
        self.has_priorities = method is not RingBuffer.reprioritize
        self.awaits_errors = False

    def begin(self) -> None:
        self.state = _begin(self.agent)

    def restore(self, state: PyTree, lost: NDArray[np.bool_]) -> None:
        self.state = self.put(state)
        self.truncate(lost)

    def truncate(self, envs: NDArray[np.bool_]) -> None:
        self.state = _truncate(self.agent, self.state, envs)

    def nothing_staged(self) -> Staged:
        return StagedBuffer(self.agent).init(self.agent.blank_transitions())

    def add_and_draw(self, transitions: Transition, step: int) -> Staged | None:
        """Store the step that began at `step`. If the agent learns after it, draw its batches."""
        self.state = _add(self.agent, self.state, self.put(transitions))
        if not self.agent.learns_at(step + self.agent.num_envs):
            return None
        self.awaits_errors = self.has_priorities
        return _draw(self.agent, self.seed, Step.at(step), self.state)  # type: ignore[no-any-return]

    def reprioritize(self, staged: Staged) -> None:
        """Pass on the errors of the batches that were drawn last, once they have been learnt."""
        if self.awaits_errors:
            errors = None if np.isnan(staged.errors).all() else staged.errors
            self.state = _reprioritize(self.agent, self.state, *self.put((staged.batches, errors)))
            self.awaits_errors = False


@functools.partial(jax.jit, keep_unused=True)  # The agent's arrays say which device this runs on.
def _begin(agent: Agent) -> PyTree:
    return agent.buffer.init(agent.blank_transitions())


@functools.partial(jax.jit, donate_argnums=1)
def _add(agent: Agent, state: PyTree, transitions: Transition) -> PyTree:
    return agent.buffer.add(state, transitions)


@functools.partial(jax.jit, donate_argnums=1)
def _truncate(agent: Agent, state: PyTree, envs: Array) -> PyTree:
    return agent.buffer.truncate(state, envs)


@functools.partial(jax.jit, donate_argnums=1)
def _reprioritize(agent: Agent, state: PyTree, batches: Batch, errors: Array | None) -> PyTree:
    def one(state: PyTree, update: tuple[Batch, Array | None]) -> tuple[PyTree, None]:
        return agent.buffer.reprioritize(state, update[0], Feedback({}, update[1])), None

    return jax.lax.scan(one, state, (batches, errors))[0]


@jax.jit
def _draw(agent: Agent, seed: Array, step: Step, state: PyTree) -> Staged:
    def batch(index: Array) -> Batch:
        keys = agent.update_keys(Stream.UPDATE.key(seed, step), step.after(agent.num_envs), index)
        return agent.buffer.sample(state, agent.window, keys.sample, keys.step)

    batches = jax.vmap(batch)(jnp.arange(agent.updates))
    return Staged(batches, jnp.int32(0), jnp.full(batches.valid.shape[:2], jnp.nan, jnp.float32))
