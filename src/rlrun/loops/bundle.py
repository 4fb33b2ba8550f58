"""A pytree's small arrays joined into one per dtype.

A dispatch costs microseconds for each array that goes in or out, which for a small network is more
than all its arithmetic.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp

T = TypeVar("T")

SMALL = 2**14
"""Joining and splitting copies an array, so one with more entries stays by itself."""

Place = tuple[str, int, tuple[int, ...]] | None


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Bundle(Generic[T]):
    joined: dict[str, Any]
    large: list[Any]
    places: tuple[Place, ...] = dataclasses.field(metadata={"static": True})
    structure: Any = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(tree: T, xp: Any = jnp) -> "Bundle[T]":
        leaves, structure = jax.tree.flatten(tree)
        parts: dict[str, list[Any]] = {}
        places: list[Place] = []
        for leaf in leaves:
            if leaf.size > SMALL:
                places.append(None)
                continue
            earlier = parts.setdefault(str(leaf.dtype), [])
            places.append((str(leaf.dtype), sum(part.size for part in earlier), leaf.shape))
            earlier.append(xp.asarray(leaf).ravel())
        joined = {dtype: xp.concatenate(some) for dtype, some in parts.items()}
        return Bundle(
            joined, [leaf for leaf in leaves if leaf.size > SMALL], tuple(places), structure
        )

    def open(self, convert: Callable[[Any], Any] = lambda array: array) -> T:
        joined, large = (
            {dtype: convert(array) for dtype, array in self.joined.items()},
            iter(self.large),
        )

        def leaf(dtype: str, start: int, shape: tuple[int, ...]) -> Any:
            return joined[dtype][start : start + math.prod(shape)].reshape(shape)

        tree: T = self.structure.unflatten(
            leaf(*place) if place else next(large) for place in self.places
        )
        return tree
