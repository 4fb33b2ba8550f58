"""Action dimensions that choose among a set's rows, or among combinations of choices.

The arrays of an observation give a set's size, so one agent serves any. In an exported file that
size is a symbol.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlrun.spaces.kinds import ActionSpace, Choices, Joint, Path, action_parts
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
    own = getattr(part, "declared", part)
    changed = Choices(**{name: getattr(own, name) for name in own.__struct_fields__} | fields)
    return Joint(changed) if isinstance(part, Joint) else changed


def largest(*sizes: Any) -> Any:
    if all(isinstance(size, int) for size in sizes):
        return max(sizes)
    from jax.core import max_dim

    return functools.reduce(max_dim, sizes)


def on_axes(array: Any, first: int, *places: int, count: int) -> Any:
    """Its axes from `first` on, put at these places among `count`. Any further ones follow."""
    sizes = dict(zip(places, array.shape[first:], strict=False))
    shape = (sizes.get(place, 1) for place in range(count))
    return array.reshape(*array.shape[:first], *shape, *array.shape[first + len(places) :])


def all_combinations(flags: Sequence[Any]) -> Any:
    """`[..., *axes]`, from `[..., choice]` for each axis."""
    spread = (on_axes(x, x.ndim - 1, n, count=len(flags)) for n, x in enumerate(flags))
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
