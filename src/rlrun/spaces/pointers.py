"""Action dimensions that choose among a set's rows, or among combinations of choices.

The arrays of an observation give a set's size, so one agent serves any. In an exported file that
size is a symbol.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rlrun.spaces.kinds import ActionSpace, Joint, Path, action_parts
from rlrun.spaces.leaves import AGENTS
from rlrun.spaces.sets import resize

Shapes = Sequence[tuple[int, ...]]
"""For each dimension of the agent's action, the sizes of its axes."""


class Axis(NamedTuple):
    """A dimension of the action as the env declares it. Under a joint mask, several form one."""

    size: int
    picks: Path | None


def axes_of(action: ActionSpace, is_team: bool) -> Iterator[tuple[Axis, ...]]:
    for path, part, _ in action_parts(action):
        own, prefix = getattr(part, "declared", part), (AGENTS, path[0]) if is_team else ()
        picks = getattr(own, "picks", ()) or (None,) * len(own.sizes)
        axes = [
            Axis(size, None if rows is None else (*prefix, *rows))
            for size, rows in zip(own.sizes, picks, strict=True)
        ]
        yield from [tuple(axes)] if isinstance(part, Joint) else zip(axes)


def with_choices(part: Any, **fields: Any) -> Any:
    """A `Choices` or a `Joint` with other values of the former's fields."""
    changed = replace(getattr(part, "declared", part), **fields)
    return Joint(changed) if isinstance(part, Joint) else changed


def largest(*sizes: Any) -> Any:
    if all(isinstance(size, int) for size in sizes):
        return max(sizes)
    from jax.core import max_dim

    return functools.reduce(max_dim, sizes)


def on_axis(array: Any, axis: int, place: int, count: int) -> Any:
    """One of its axes becomes `count` axes, which but for the one at `place` have a size of 1."""
    shape = (array.shape[axis] if each == place else 1 for each in range(count))
    return array.reshape(*array.shape[:axis], *shape, *array.shape[axis + 1 :])


def all_combinations(flags: Sequence[Any]) -> Any:
    """`[..., *axes]`, from `[..., choice]` for each axis."""
    spread = (on_axis(x, x.ndim - 1, n, len(flags)) for n, x in enumerate(flags))
    return functools.reduce(lambda a, b: a & b, spread)


def stacked(arrays: Sequence[Any], shapes: Shapes, width: Any = 1) -> Any:
    """`[..., dim, choice]`, from each dimension's flags `[..., *axes]` at these sizes."""
    width, rows = largest(width, *map(math.prod, shapes)), []
    for array, shape in zip(arrays, shapes, strict=True):
        for axis, size in enumerate(shape, -len(shape)):
            array = resize(array, axis, size)
        rows.append(resize(array.reshape(*array.shape[: -len(shape)], math.prod(shape)), -1, width))
    traced = (row.__array_namespace__() for row in rows if not isinstance(row, np.ndarray))
    xp = next(traced, np)
    return xp.stack(xp.broadcast_arrays(*rows), axis=-2)


def unstacked(array: Any, shapes: Shapes) -> list[Any]:
    """The inverse of `stacked`."""
    rows = (resize(array[..., dim, :], -1, math.prod(each)) for dim, each in enumerate(shapes))
    return [row.reshape(*row.shape[:-1], *each) for row, each in zip(rows, shapes, strict=True)]


def legal(
    axes: Sequence[tuple[Axis, ...]], real_rows: Mapping[Path, Any], shapes: Shapes, mask: Any
) -> Any:
    """`[..., dim, choice]`: the real rows that a `mask` allows, and row 0 of an empty set."""
    real, has_rows = [], []
    for dim in axes:
        flags = [np.ones(size, bool) if path is None else real_rows[path] for size, path in dim]
        has_rows.append(all_combinations([x.any(-1, keepdims=True) for x in flags]))
        real.append(all_combinations([_or_first(x) for x in flags]))
    possible = stacked(real, shapes, 1 if mask is None else mask.shape[-1])
    if mask is None:
        return possible
    is_empty = ~stacked(has_rows, [(1,) * len(dim) for dim in axes])
    allowed = possible & resize(mask, -1, possible.shape[-1])
    return allowed | (possible & is_empty & ~allowed.any(-1, keepdims=True))


def _or_first(flags: Any) -> Any:
    is_first = flags.__array_namespace__().arange(flags.shape[-1]) == 0
    return flags | (is_first & ~flags.any(-1, keepdims=True))
