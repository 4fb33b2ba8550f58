"""A tree of sums, for drawing in proportion to priorities in O(log n) (Schaul et al. 2016).

Each node has many children, since a level costs a few operations however wide it is.
"""

import math
from typing import TypeAlias

import jax.numpy as jnp
from jax import Array

FAN_OUT = 16

SumTree: TypeAlias = tuple[Array, ...]
"""Levels from the root's children down to the leaves, each `[parent, child]`."""


def empty(leaves: int) -> SumTree:
    parents = math.ceil(leaves / FAN_OUT)
    level = jnp.zeros((parents, FAN_OUT))
    return (*empty(parents), level) if parents > 1 else (level,)


def total(tree: SumTree) -> Array:
    return tree[0].sum()


def get(tree: SumTree, index: Array) -> Array:
    return tree[-1][index // FAN_OUT, index % FAN_OUT]


def put(tree: SumTree, index: Array, values: Array) -> SumTree:
    """Set leaves. Sums are recomputed, so repeated indices and rounding errors do not add up."""
    levels = []
    for level in reversed(tree):
        index, child = jnp.divmod(index, FAN_OUT)
        levels.append(level.at[index, child].set(values))
        values = levels[-1][index].sum(axis=-1)
    return tuple(reversed(levels))


def find(tree: SumTree, fractions: Array) -> tuple[Array, Array]:
    """The leaves at these fractions of the total, and their values. No value is 0."""
    index, mass = jnp.zeros(len(fractions), int), fractions * total(tree)
    earlier = jnp.triu(jnp.ones((FAN_OUT, FAN_OUT), bool), 1)
    for level in tree:
        children = level[index]
        before = jnp.where(earlier, children[:, :, None], 0).sum(axis=1)
        reached = (before <= mass[:, None]) & (children > 0)
        child = jnp.where(reached, jnp.arange(FAN_OUT), 0).max(axis=-1)
        index, mass = index * FAN_OUT + child, mass - before[jnp.arange(len(child)), child]
    # XLA copies the whole tree for a `put` unless it can see that every read comes first. So the
    # values are read by a reduction, which it does not repeat later, and the index depends on them.
    values = jnp.where(jnp.arange(FAN_OUT) == child[:, None], children, 0).sum(axis=-1)
    return jnp.where(values > 0, index, 0), values
