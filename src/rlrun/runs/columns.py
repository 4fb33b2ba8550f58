"""A stored replay names its columns, and is read back by those names."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from rlrun.buffers.ring import Ring
from rlrun.core.trees import name_of
from rlrun.core.types import PyTree
from rlrun.spaces.sets import resize

Columns = list[tuple[str, int]]
"""The fields that lie side by side in one tensor, each with its width."""


def of_replays(tree: PyTree) -> dict[str, Columns]:
    """The columns of each tensor of each replay within `tree`, by that tensor's name."""
    return dict(_replays(tree))


def rearranged(tensor: Any, stored: Sequence[tuple[str, int]], wanted: Columns) -> Any:
    """`tensor`, whose last axis has the `stored` columns, with those in the `wanted` order.

    A column that has become wider, as that of a set does, is filled up with zeros.
    """
    ends = np.cumsum([width for _, width in stored])
    parts = dict(zip(dict(stored), np.split(np.asarray(tensor), ends[:-1], axis=-1), strict=True))
    return np.concatenate([resize(parts[name], -1, width) for name, width in wanted], axis=-1)


def _replays(tree: PyTree) -> Iterator[tuple[str, Columns]]:
    for keys, node in jax.tree.leaves_with_path(tree, is_leaf=lambda node: isinstance(node, Ring)):
        if isinstance(node, Ring):
            for array, columns in node.columns().items():
                yield f"{name_of(keys)}/rows/{array}".lstrip("/"), columns
