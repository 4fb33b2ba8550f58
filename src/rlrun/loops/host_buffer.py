"""A buffer that stays in host memory while the learner runs on an accelerator.

The host stores each step and draws the iteration's batches. On the device, `StagedBuffer` hands
them to the agent one by one, so the agent runs unchanged.
"""

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.agent import Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.protocols import DataKind
from rlrun.core.streams import Stream
from rlrun.core.types import Batch, Feedback, Key, PyTree, Transition
from rlrun.system import runtime


class Staged(NamedTuple):
    batches: Batch
    used: Array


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
        return state._replace(used=state.used + 1)

    def truncate(self, state: Staged, envs: Array) -> Staged:
        return state


class HostBuffer:
    state: PyTree

    def __init__(self, agent: Agent, seed: int) -> None:
        self.put = functools.partial(jax.device_put, device=runtime.host_device())
        self.agent, self.seed = self.put(agent), np.uint32(seed)

    def begin(self) -> None:
        self.state = _begin(self.agent)

    def restore(self, state: PyTree, lost: NDArray[np.bool_]) -> None:
        self.state = _truncate(self.agent, self.put(state), lost)

    def nothing_staged(self) -> Staged:
        return StagedBuffer(self.agent).init(self.agent.blank_transitions())

    def add_and_draw(self, transitions: Transition, step: int) -> Staged | None:
        """Store the step that began at `step`. If the agent learns after it, draw its batches."""
        self.state = _add(self.agent, self.state, self.put(transitions))
        end = step + self.agent.num_envs
        if end % self.agent.iteration_steps or end <= self.agent.warmup:
            return None
        return _draw(self.agent, self.seed, Step.at(step), self.state)  # type: ignore[no-any-return]


@functools.partial(jax.jit, keep_unused=True)  # The agent's arrays say which device this runs on.
def _begin(agent: Agent) -> PyTree:
    return agent.buffer.init(agent.blank_transitions())


@functools.partial(jax.jit, donate_argnums=1)
def _add(agent: Agent, state: PyTree, transitions: Transition) -> PyTree:
    return agent.buffer.add(state, transitions)


@functools.partial(jax.jit, donate_argnums=1)
def _truncate(agent: Agent, state: PyTree, envs: Array) -> PyTree:
    return agent.buffer.truncate(state, envs)


@jax.jit
def _draw(agent: Agent, seed: Array, step: Step, state: PyTree) -> Staged:
    def batch(index: Array) -> Batch:
        keys = agent.update_keys(Stream.UPDATE.key(seed, step), step.after(agent.num_envs), index)
        return agent.buffer.sample(state, agent.learner.window, keys.sample, keys.step)

    return Staged(jax.vmap(batch)(jnp.arange(agent.updates)), jnp.int32(0))
