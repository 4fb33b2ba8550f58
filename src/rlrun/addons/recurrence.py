"""Memory between the steps of acting, and in a batch. The networks' part is `models/recurrent.py`.

Each transition stores the carries that acting had before it, so a sequence can start anywhere.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.types import Action, Batch, Memory, Obs, PyTree, Sequences, Transition
from rlrun.networks.heads import NextCarry
from rlrun.networks.network import Network
from rlrun.networks.recurrent import blank_memory
from rlrun.networks.team import TeamNetwork
from rlrun.ops import sequences
from rlrun.spaces.signature import Spaces

MAX_ERROR_SHARE = 0.9
"""A sequence's priority is this much of its largest error, and the rest its mean (R2D2's η)."""


@component
class Recurrence:
    """The memory of an agent.

    Attributes:
        carry_names: One for each network that remembers.
        sequence_length: The steps that a gradient spans. None: a whole window.
        burn_in: The steps before a replayed sequence, which only bring its carry up to date. None
            for a learner that reads whole windows, as PPO does.
    """

    model: Network
    spaces: Spaces
    carry_names: tuple[str, ...]
    sequence_length: int | None
    burn_in: int | None

    # Acting.

    def blank(self, count: int, names: tuple[str, ...] | None = None) -> Memory:
        return blank_memory(self.model, self.spaces, names or self.carry_names, count)

    def step(self, networks: dict[str, PyTree], obs: Obs, action: Action) -> Memory:
        """The memory for the observation after `obs`, but for its reward."""
        assert obs.memory is not None
        carry = {}
        for name in obs.memory.carry:
            core = NextCarry(self.model, self.spaces, carry_name=name)
            carry[name] = (TeamNetwork(core) if self.spaces.agents else core).of(
                networks[name], obs
            )
        return self._after(obs.memory, action)._replace(carry=carry)

    def to_store(self, transitions: Transition, memory: Memory) -> Transition:
        """The next observation's carry is left out, since a learner computes that."""
        later = self._after(memory, transitions.action).with_reward(transitions.reward)
        return transitions._replace(
            obs=transitions.obs._replace(memory=memory),
            next_obs=transitions.next_obs._replace(memory=later),
        )

    def reset(self, memory: Memory, ended: Array) -> Memory:
        return trees.select_rows(ended, self.blank(len(ended)), memory)

    def of_recording(self, steps: Transition, length: int) -> Transition:
        """Recorded episodes, `[time, ...]`, as they are stored. They have no carries but blanks.

        The last steps also come first, so that the first ones lie behind a burn-in too.
        """
        count = len(steps.reward)
        blank, ended = self.blank(count), steps.terminated | steps.truncated
        action, reward, first = (np.roll(x, 1, axis=0) for x in (steps.action, steps.reward, ended))
        first[0] = True
        memory = self._after(blank, jnp.asarray(action)).with_reward(reward)
        memory = memory._replace(carry=blank.carry, first=first)
        rows = np.arange(-(self.burn_in or 0), max(count, length)) % count
        return trees.each(lambda leaf: leaf[rows], self.to_store(steps, memory))

    def _after(self, memory: Memory, action: Action) -> Memory:
        kept_action = None if memory.action is None else action
        return Memory(None, jnp.zeros_like(memory.first), kept_action, memory.reward)

    # Learning.

    def window(self, learners: int) -> int:
        """The steps to draw from a buffer, where the learner's own windows have `learners`."""
        if self.burn_in is None or self.sequence_length is None:
            return learners
        return self.burn_in + self.sequence_length + learners - 1

    def for_learner(self, networks: dict[str, PyTree], batch: Batch) -> Batch:
        if self.burn_in is None or self.sequence_length is None:
            return self._as_whole_windows(networks, batch)
        return _as_transitions(batch, self.burn_in, self.sequence_length)

    def errors(self, batch: Batch, errors: Array) -> Array:
        """One error for each window of the buffer's `batch`, from the learner's."""
        if self.burn_in is None or self.sequence_length is None:
            return errors
        valid = batch.valid[:, self.burn_in : self.burn_in + self.sequence_length]
        errors = jnp.where(valid, errors.reshape(valid.shape), 0)
        mean = errors.sum(axis=1) / jnp.maximum(valid.sum(axis=1), 1)
        return MAX_ERROR_SHARE * errors.max(axis=1) + (1 - MAX_ERROR_SHARE) * mean

    def _as_whole_windows(self, networks: dict[str, PyTree], batch: Batch) -> Batch:
        """Each next observation gets the carry of its own episode, also at a time limit."""
        window, time = batch.window, batch.valid.shape[1]
        steps = trees.join_time(window)
        carry = self.step(networks, steps.obs, steps.action).carry
        carry = trees.each(lambda leaf: leaf.reshape(-1, time, *leaf.shape[1:]), carry)
        assert window.next_obs.memory is not None
        next_obs = window.next_obs._replace(memory=window.next_obs.memory._replace(carry=carry))
        # Sequences of equal length that fill the window need no padding.
        shortest = min(self.sequence_length or time, time)
        length = next(n for n in range(shortest, time + 1) if time % n == 0)
        return batch._replace(window=window._replace(next_obs=next_obs), sequence_length=length)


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
