"""Small operations on every array of a pytree."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


def each(function: Any, tree: T, *others: Any) -> T:
    """`jax.tree.map`, with the type of the tree kept."""
    mapped: T = jax.tree.map(function, tree, *others)
    return mapped


def repeat(tree: T, count: int) -> T:
    """Add a leading axis."""
    return each(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), tree)


def select(condition: Array, if_true: T, if_false: T) -> T:
    return each(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def select_rows(condition: Array, if_true: T, if_false: T) -> T:
    """`select`, with one condition for each row of the arrays."""

    def pick(a: Array, b: Array) -> Array:
        return jnp.where(condition.reshape(-1, *[1] * (b.ndim - 1)), a, b)

    return each(pick, if_true, if_false)


def at_time(windows: T, time: Array | int) -> T:
    """Select one time step from each window.

    Args:
        windows: A pytree of arrays `[batch, time, ...]`, such as `batch.window`.
        time: One index for all windows, or `[batch]` with one for each.

    Returns:
        The same pytree with arrays `[batch, ...]`.
    """
    if isinstance(time, int):
        return each(lambda leaf: leaf[:, time], windows)
    return each(
        lambda leaf: leaf[:, 0] if leaf.shape[1] == 1 else leaf[jnp.arange(len(leaf)), time],
        windows,
    )


def join_time(windows: T) -> T:
    """`windows`, a pytree of arrays `[batch, time, ...]`, reshaped to `[batch * time, ...]`."""
    return each(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), windows)


def split_time(rows: T, length: int) -> T:
    """The inverse of `join_time`, for windows of this `length`."""
    return each(lambda leaf: leaf.reshape(-1, length, *leaf.shape[1:]), rows)


def by_name(tree: Any) -> dict[str, Any]:
    """Each leaf under its path, such as `learner/params/policy/log_std`."""
    return {name_of(keys): leaf for keys, leaf in jax.tree.leaves_with_path(tree)}


def name_of(keys: Any) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator="/")


def is_key(leaf: Any) -> bool:
    """Whether a leaf is a random key, which NumPy cannot hold."""
    return jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def all_finite(tree: Any) -> Array:
    floats = [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]
    return jnp.array([jnp.isfinite(leaf).all() for leaf in floats], bool).all()
