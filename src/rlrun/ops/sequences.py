"""Giving observations their context, for a network with memory. Without it, these do nothing.

A batch of `Obs` has one leading axis either way, so that no loss knows of time. Its rows are whole
sequences, end to end, and `Obs.memory` holds one carry for each sequence.
"""

from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.types import Batch, Obs, PyTree, Transition

T = TypeVar("T")


def of_length(rows: T, length: int) -> T:
    """`rows`, in which each `Obs` keeps only the carries that start a sequence of `length`."""

    def cut(node: PyTree) -> PyTree:
        if not isinstance(node, Obs) or node.memory is None:
            return node
        carry = trees.each(lambda leaf: leaf[::length], node.memory.carry)
        return node._replace(memory=node.memory._replace(carry=carry))

    cut_rows: T = jax.tree.map(cut, rows, is_leaf=lambda node: isinstance(node, Obs))
    return cut_rows


def after(obs: Obs, history: Obs, index: Array) -> Obs:
    """`obs`, with each of its sequences going on from the row `index` of `history`."""
    assert obs.memory is not None
    return obs._replace(memory=obs.memory._replace(carry=None, history=history, index=index))


def with_previous_rewards(window: Transition) -> Transition:
    """A `window` whose rewards were changed, with the same rewards in its memory."""
    memory, later = window.obs.memory, window.next_obs.memory
    if memory is None or later is None or memory.reward is None:
        return window
    previous = memory.reward.at[:, 1:].set(window.reward[:, :-1])
    return window._replace(
        obs=window.obs._replace(memory=memory.with_reward(previous)),
        next_obs=window.next_obs._replace(memory=later.with_reward(window.reward)),
    )


def first_obs(batch: Batch) -> Obs:
    """The first observation of each window."""
    return trees.at_time(batch.window.obs, 0) if batch.sequences is None else batch.sequences.obs


def next_obs(batch: Batch, time: Array) -> Obs:
    """The observation that step `time` of each window led to, with its own episode's memory."""
    obs = trees.at_time(batch.window.next_obs, time)
    if batch.sequences is None:
        return obs
    return after(obs, batch.sequences.history, batch.sequences.index + time)


def obs_between(batch: Batch) -> Obs:
    """`next_obs` of every step but each window's last, as `[batch * (time - 1)]`."""
    obs = trees.join_time(trees.each(lambda leaf: leaf[:, :-1], batch.window.next_obs))
    if batch.sequences is None:
        return obs
    index = batch.sequences.index[:, None] + jnp.arange(batch.valid.shape[1] - 1)
    return after(obs, batch.sequences.history, index.ravel())
