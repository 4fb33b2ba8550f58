"""Transitions as rows of as few arrays as possible.

A small network's step is bound by the number of operations, so one write and one gather for a whole
transition is much faster than one for each field.
"""

import dataclasses
import math
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.types import PyTree

Rows: TypeAlias = dict[str, Array]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """Bytes and masks share a uint8 row, and all else one of float32 (exact up to 2**24)."""

    structure: Any
    fields: tuple[tuple[tuple[int, ...], np.dtype[Any]], ...]

    @staticmethod
    def of(batch: PyTree) -> "Layout":
        leaves, structure = jax.tree.flatten(batch)
        return Layout(structure, tuple((leaf.shape[1:], leaf.dtype) for leaf in leaves))

    def pack(self, batch: PyTree, xp: Any = jnp) -> Rows:
        """Pack a tree with one leading axis."""
        parts: dict[str, list[Array]] = {}
        for leaf in jax.tree.leaves(batch):
            row = _row_for(leaf.shape[1:], leaf.dtype)
            parts.setdefault(row, []).append(leaf.reshape(len(leaf), -1).astype(row))
        return {row: xp.concatenate(columns, axis=-1) for row, columns in parts.items()}

    def unpack(self, rows: Rows) -> PyTree:
        """Unpack rows with any leading axes."""
        leaves, offsets = [], dict.fromkeys(rows, 0)
        for shape, dtype in self.fields:
            row = _row_for(shape, dtype)
            start, offsets[row] = offsets[row], offsets[row] + math.prod(shape)
            columns = rows[row][..., start : offsets[row]]
            leaves.append(columns.reshape(*columns.shape[:-1], *shape).astype(dtype))
        return jax.tree.unflatten(self.structure, leaves)


def _row_for(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    return "uint8" if shape and dtype.itemsize == 1 else "float32"
