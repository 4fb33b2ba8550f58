"""Packing the many small arrays of a pytree into a few.

With a small network, the time depends on how many operations run and how many arrays a compiled
program gets, not on their size. So the replay, the metrics and the Python loop's state are packed.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from rlrun.core.trees import by_name
from rlrun.core.types import PyTree

Arrays: TypeAlias = dict[str, Any]
Grouping: TypeAlias = Callable[[tuple[int, ...], np.dtype[Any]], str | None]
"""From a leaf's shape and dtype to the dtype that it is packed as. None leaves it unpacked."""

LARGE = 2**14
"""Packing copies an array, which costs more than it saves above this many entries."""


def by_dtype(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
    """One array for each dtype. Large leaves stay unpacked, so they can be updated in place."""
    return None if math.prod(shape) > LARGE else str(dtype)


def as_float32(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    """A single array, which holds integers exactly up to 2**24."""
    return "float32"


def as_bytes_or_float32(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    """Arrays of bytes and masks stay bytes, and all else is float32."""
    return "uint8" if shape and dtype.itemsize == 1 else "float32"


class _Place(NamedTuple):
    """Where one leaf is within the packed arrays."""

    array: str
    columns: tuple[int, int] | None
    """None for a leaf that is not packed."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """How a tree is packed: its leaves are flattened and joined along the last axis."""

    structure: Any
    places: tuple[_Place, ...]
    raw_bytes: bool = False
    """Whether the columns hold each leaf's bytes, and not its values."""

    def __eq__(self, other: object) -> bool:
        # To JAX, structures that differ only in a dataclass's type differ only in their hash.
        return isinstance(other, Layout) and hash(self) == hash(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.structure, self.places))

    @staticmethod
    def of(tree: PyTree, grouping: Grouping, batch_axes: int = 0) -> "Layout":
        """The layout of trees like `tree`, whose first `batch_axes` axes are not packed."""
        leaves, structure = jax.tree.flatten(tree)
        places, widths = [], dict[str, int]()
        for index, leaf in enumerate(leaves):
            shape = leaf.shape[batch_axes:]
            if (array := grouping(shape, leaf.dtype)) is None:
                places.append(_Place(str(index), None, shape, leaf.dtype))
                continue
            start = widths.get(array, 0)
            widths[array] = start + math.prod(shape)
            places.append(_Place(array, (start, widths[array]), shape, leaf.dtype))
        return Layout(structure, tuple(places))

    @staticmethod
    def of_records(dtype: np.dtype[np.void]) -> "Layout":
        """Unpacks `{"uint8": the bytes of NumPy records}` into nested dicts of their fields."""

        def place(dtype: np.dtype[Any], start: int) -> Any:
            if dtype.fields:
                return {name: place(f[0], start + f[1]) for name, f in dtype.fields.items()}
            return _Place("uint8", (start, start + dtype.itemsize), dtype.shape, dtype.base)

        places, structure = jax.tree.flatten(place(dtype, 0), lambda x: isinstance(x, _Place))
        return Layout(structure, tuple(places), raw_bytes=True)

    def columns(self) -> dict[str, list[tuple[str, int]]]:
        """For each packed array, the path and the width of each leaf in it, in their order."""
        found: dict[str, list[tuple[str, int]]] = {}
        numbered = self.structure.unflatten(range(len(self.places)))
        for name, number in by_name(numbered).items():
            if (place := self.places[number]).columns:
                found.setdefault(place.array, []).append((name, math.prod(place.shape)))
        return found

    def pack(self, tree: PyTree, xp: Any = jnp) -> Arrays:
        """The packed arrays of `tree`. With `xp=numpy` this runs on the host."""
        unpacked, groups = {}, dict[str, list[Any]]()
        for place, leaf in zip(self.places, jax.tree.leaves(tree), strict=True):
            if place.columns is None:
                unpacked[place.array] = leaf
            else:
                batch = leaf.shape[: leaf.ndim - len(place.shape)]
                flat = xp.asarray(leaf).reshape(*batch, math.prod(place.shape))
                groups.setdefault(place.array, []).append(flat.astype(place.array))
        return unpacked | {name: xp.concatenate(flats, axis=-1) for name, flats in groups.items()}

    def unpack(self, arrays: Mapping[str, Any]) -> PyTree:
        """The arrays may have any batch axes, which the leaves then have too."""

        def leaf(place: _Place) -> Any:
            if place.columns is None:
                return arrays[place.array]
            flat = arrays[place.array][..., slice(*place.columns)]
            flat = flat.view(place.dtype) if self.raw_bytes else flat
            return flat.reshape(flat.shape[:-1] + place.shape).astype(place.dtype)

        return self.structure.unflatten(map(leaf, self.places))

    def to_host(self, arrays: Mapping[str, Any]) -> PyTree:
        """`unpack` into NumPy arrays. Leaves that were not packed are not copied."""
        joined = {place.array for place in self.places if place.columns}
        return self.unpack({**arrays, **{name: np.array(arrays[name]) for name in joined}})


class Packed(NamedTuple):
    """Packed arrays that carry their layout, and so can leave a compiled program."""

    arrays: Arrays
    layout: Layout

    @staticmethod
    def of(tree: PyTree, grouping: Grouping) -> "Packed":
        layout = Layout.of(tree, grouping)
        return Packed(layout.pack(tree), layout)

    def to_host(self) -> PyTree:
        return self.layout.to_host(self.arrays)
