"""Model state that is not learnt by gradient, such as a batch norm's running statistics.

It is kept in a network's params, so acting, target networks and checkpoints carry it with no
further work. Optimisers skip it.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core.record import Record
from rlrun.core.types import PyTree
from rlrun.ops.moments import Moments

STATE_KEY = "model_state"
"""The entry of a network's params that holds its state. A network without state has none."""


class ModelState(Record):
    collections: PyTree
    """Flax's variable collections, all but `params`."""


class Support(Record):
    """The lowest and the highest return that a distribution's atoms stand for."""

    low: Array
    high: Array
    is_set: Array
    """0 until the first targets are seen."""


def weights_of(params: PyTree) -> PyTree:
    """`params`, or their gradients, with None in place of any model state."""
    return jax.tree.map(lambda node: None if _is_state(node) else node, params, is_leaf=_is_state)


def with_weights(params: PyTree, weights: PyTree) -> PyTree:
    """The model state of `params`, and all else from `weights`."""
    return jax.tree.map(
        lambda old, new: old if _is_state(old) else new, params, weights, is_leaf=_is_state
    )


def move_towards(target: PyTree, params: PyTree, rate: Array) -> PyTree:
    """Polyak averaging. The scale of values moves with the weights, and other state is copied."""

    def move(old: PyTree, new: PyTree) -> PyTree:
        if isinstance(new, ModelState):
            return new
        if not isinstance(new, Moments):
            return optax.incremental_update(new, old, rate)
        # The first scale is a placeholder of 1, which would swamp small values for a long time.
        return optax.incremental_update(new, old, jnp.where(old.samples > 0, rate, 1))

    return jax.tree.map(move, target, params, is_leaf=_is_state)


def _is_state(node: object) -> bool:
    return isinstance(node, ModelState | Moments | Support)
