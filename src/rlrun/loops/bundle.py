"""A pytree's small arrays joined into one per dtype.

A dispatch costs microseconds for each array that goes in or out, and for each node of their tree.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from rlrun.core.types import PyTree

SMALL = 2**14
"""Joining and splitting copies an array, so one with more entries stays by itself."""

Bundle = tuple[dict[str, Any], list[Any]]
"""The joined arrays by dtype, and the large ones."""


def bundle(tree: PyTree, xp: Any = jnp) -> Bundle:
    small: dict[str, list[Any]] = {}
    large = []
    for leaf in jax.tree.leaves(tree):
        if leaf.size > SMALL:
            large.append(leaf)
        else:
            small.setdefault(str(leaf.dtype), []).append(xp.asarray(leaf).ravel())
    return {dtype: xp.concatenate(some) for dtype, some in small.items()}, large


class Form(NamedTuple):
    """What it takes to open the bundle of a tree."""

    structure: Any
    leaves: tuple[tuple[str, tuple[int, ...]], ...]

    @staticmethod
    def of(tree: PyTree) -> "Form":
        leaves, structure = jax.tree.flatten(tree)
        return Form(structure, tuple((str(leaf.dtype), leaf.shape) for leaf in leaves))

    def open(self, bundled: Bundle, convert: Callable[[Any], Any] = lambda array: array) -> PyTree:
        joined, large = jax.tree.map(convert, bundled[0]), iter(bundled[1])
        ends = dict.fromkeys(joined, 0)

        def leaf(dtype: str, shape: tuple[int, ...]) -> Any:
            if (size := math.prod(shape)) > SMALL:
                return next(large)
            ends[dtype] += size
            return joined[dtype][ends[dtype] - size : ends[dtype]].reshape(shape)

        return self.structure.unflatten(leaf(*form) for form in self.leaves)
