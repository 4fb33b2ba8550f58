"""Memory between the steps of acting, and in a batch. `networks/recurrent.py` has the core.

Each transition stores the carries that acting had before it, so a sequence can start anywhere.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.buffers.ring import Ring
from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.record import Record
from rlrun.core.types import (
    Action,
    Batch,
    Feedback,
    LearnerState,
    Memory,
    Obs,
    PyTree,
    Sequences,
    Transition,
)
from rlrun.networks.heads import NextCarry
from rlrun.networks.network import Network
from rlrun.networks.recurrent import blank_memory, initial_carry
from rlrun.networks.team import TeamNetwork
from rlrun.ops import sequences
from rlrun.protocols import Learner
from rlrun.spaces.signature import Spaces

MAX_ERROR_SHARE = 0.9
"""A sequence's priority is this much of its largest error, and the rest its mean (R2D2's η)."""

GOLDEN_RATIO = (1 + 5**0.5) / 2
"""Its multiples spread evenly over a circle, and never line up with episodes of one length."""


class Readers(Record):
    """A dataset stores no carries. So readers go through it in order, and each keeps its own.

    Attributes:
        offset: The steps that each has moved on from where it started.
        carry: Each one's, for every network.
    """

    offset: Array
    carry: PyTree


@component
class Recurrence:
    """The memory of an agent.

    Attributes:
        carry_names: One for each network that remembers.
        per_agent: Those of them that have a carry for each agent of a team.
        sequence_length: The steps that a gradient spans. None: a whole window.
        burn_in: The steps before a replayed sequence, which only bring its carry up to date. None
            for a learner that reads whole windows, as PPO does.
    """

    model: Network
    learner: Learner
    spaces: Spaces
    carry_names: tuple[str, ...]
    per_agent: tuple[str, ...]
    sequence_length: int | None
    burn_in: int | None

    # Acting.

    def networks(self, params: PyTree, training: PyTree = None) -> dict[str, PyTree]:
        learner: Any = self.learner
        return dict(learner.network_params(LearnerState(params, training)))

    def blank(self, count: int, names: tuple[str, ...] | None = None) -> Memory:
        alone, team = (initial_carry(self.model, n) for n in (count, len(self.spaces.agents)))
        carry = {
            name: trees.repeat(team, count) if name in self.per_agent else alone
            for name in names or self.carry_names
        }
        return blank_memory(self.model, self.spaces, carry, count)

    def step(self, networks: dict[str, PyTree], obs: Obs, action: Action) -> Memory:
        """The memory for the observation after each of `obs`, but for its reward."""
        assert obs.memory is not None
        carry = {}
        for name in obs.memory.carry:
            core = NextCarry(self.model, self.spaces, carry_name=name)
            network = TeamNetwork(core) if name in self.per_agent else core
            carry[name] = network.of(networks[name], obs)
        return _after(obs.memory, action)._replace(carry=carry)

    # Datasets.

    def of_recording(self, steps: Transition, length: int) -> Transition:
        """Recorded episodes, `[time, ...]`, in the form of stored steps, with blank carries.

        The last steps also come first, so that the first ones lie behind a burn-in too.
        """
        count = len(steps.reward)
        blank, ended = self.blank(count), steps.terminated | steps.truncated
        action, reward, first = (np.roll(x, 1, axis=0) for x in (steps.action, steps.reward, ended))
        first[0] = True
        memory = _after(blank, jnp.asarray(action)).with_reward(reward)
        memory = memory._replace(carry=blank.carry, first=first)
        rows = np.arange(-(self.burn_in or 0), max(count, length)) % count
        return trees.each(lambda leaf: leaf[rows], to_store(steps, memory))

    def readers(self, buffer: Any) -> Readers | None:
        """One for each sequence of a batch, if the buffer draws on an expert's data."""
        if not hasattr(buffer, "expert") or buffer.in_host_memory:
            return None
        return Readers(jnp.int32(0), self.blank(getattr(buffer, "batch_size", 64)).carry)

    def read(
        self, data: Ring, readers: Readers, length: int, unroll: Callable[..., Memory]
    ) -> tuple[Ring, Readers]:
        """Each reader's next `length` steps with their true carries, as a ring to sample from.

        This is truncated backpropagation through time (Williams and Peng 1990).
        """
        rows, count = data.slots - (self.burn_in or 0), len(jax.tree.leaves(readers.carry)[0])
        starts = jnp.asarray(np.arange(count) * GOLDEN_RATIO % 1 * rows // 1, jnp.int32)
        ages = rows - 1 - ((starts + readers.offset)[:, None] + jnp.arange(length)).ravel() % rows
        steps = trees.at_time(data.windows(ages, jnp.zeros_like(ages), 1).window, 0)
        memory: Any = steps.obs.memory
        after = unroll(memory._replace(carry=readers.carry), steps.obs, steps.action).carry

        def before(first: Array, after: Array) -> Array:
            return jnp.concatenate([first[:, None], after[:, :-1]], axis=1)

        after = trees.split_time(after, length)
        carry = trees.join_time(trees.each(before, readers.carry, after))
        obs = steps.obs._replace(memory=memory._replace(carry=carry))
        steps = steps._replace(obs=obs, truncated=steps.truncated | (ages == 0))
        stride = min(self.sequence_length or length, length)
        readers = Readers((readers.offset + stride) % rows, trees.at_time(after, stride - 1))
        return data.with_windows(trees.split_time(steps, length)), readers

    # Learning.

    def window(self, learners: int) -> int:
        """The steps to draw from a buffer, where the learner's own windows have `learners`."""
        if self.burn_in is None or self.sequence_length is None:
            return learners
        return self.burn_in + self.sequence_length + learners - 1

    def for_learner(self, state: LearnerState, batch: Batch) -> Batch:
        if self.burn_in is None or self.sequence_length is None:
            return self._as_whole_windows(self.networks(state.params, state.training), batch)
        return _as_transitions(batch, self.burn_in, self.sequence_length)

    def for_buffer(self, batch: Batch, feedback: Feedback) -> Feedback:
        """The learner's feedback, with one error for each window of the buffer's `batch`."""
        if self.burn_in is None or self.sequence_length is None or feedback.errors is None:
            return feedback
        valid = batch.valid[:, self.burn_in : self.burn_in + self.sequence_length]
        errors = jnp.where(valid, feedback.errors.reshape(valid.shape), 0)
        mean = errors.sum(axis=1) / jnp.maximum(valid.sum(axis=1), 1)
        errors = MAX_ERROR_SHARE * errors.max(axis=1) + (1 - MAX_ERROR_SHARE) * mean
        return feedback._replace(errors=errors)

    def _as_whole_windows(self, networks: dict[str, PyTree], batch: Batch) -> Batch:
        """Each next observation gets the carry of its own episode, also at a time limit."""
        window, time = batch.window, batch.valid.shape[1]
        steps = trees.join_time(window)
        carry = trees.split_time(self.step(networks, steps.obs, steps.action).carry, time)
        assert window.next_obs.memory is not None
        next_obs = window.next_obs._replace(memory=window.next_obs.memory._replace(carry=carry))
        # Sequences of equal length that fill the window need no padding.
        shortest = min(self.sequence_length or time, time)
        length = next(n for n in range(shortest, time + 1) if time % n == 0)
        return batch._replace(window=window._replace(next_obs=next_obs), sequence_length=length)


def to_store(transitions: Transition, memory: Memory | None) -> Transition:
    """With the `memory` that their actions were chosen on. A learner computes the next carry."""
    if memory is None:
        return transitions
    later = _after(memory, transitions.action).with_reward(transitions.reward)
    return transitions._replace(
        obs=transitions.obs._replace(memory=memory),
        next_obs=transitions.next_obs._replace(memory=later),
    )


def _after(memory: Memory, action: Action) -> Memory:
    kept_action = None if memory.action is None else action
    return Memory(None, jnp.zeros_like(memory.first), kept_action, memory.reward)


def _as_transitions(batch: Batch, burn_in: int, length: int) -> Batch:
    """A batch with one short window for each step of each sequence (Kapturowski et al. 2019)."""
    count, time = batch.valid.shape
    starts = range(burn_in, time - length + 1)

    def slide(leaf: Array) -> Array:
        return jnp.stack([leaf[:, start : start + length] for start in starts], axis=2)

    def obs_between(start: int, stop: int) -> Obs:
        rows = trees.join_time(trees.each(lambda leaf: leaf[:, start:stop], batch.window.obs))
        return sequences.of_length(rows, stop - start)

    obs = obs_between(burn_in, burn_in + length)
    if burn_in:
        obs = sequences.after(obs, obs_between(0, burn_in), burn_in * jnp.arange(1, count + 1) - 1)
    index = (time * jnp.arange(count)[:, None] + burn_in + jnp.arange(length)).ravel()
    window, valid = trees.join_time(trees.each(slide, (batch.window, batch.valid)))
    # Only a replay that is still shorter than a window has steps that are not valid.
    weight = valid[:, 0] * len(valid) / jnp.maximum(valid[:, 0].sum(), 1)
    weight *= 1 if batch.weight is None else batch.weight.repeat(length)
    context = Sequences(obs, obs_between(0, time), index)
    return Batch(window, valid.at[:, 0].set(True), weight, sequences=context)
