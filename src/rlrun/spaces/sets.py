"""Sets and graphs within an observation, as padded arrays.

A set is a Box `KEY` of `[row, ...]`, and any `KEY_mask` beside it says which rows are real. With
`KEY_edge_links` it is a graph, which may have `KEY_edges` and `KEY_edges_mask` too. A `Sequence` or
a `Graph` becomes a Dict of such arrays, whose KEY is `rows`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlrun.core.errors import UsageError
from rlrun.spaces.kinds import Box, Choices, Parts, Path, Ragged, arrays_of, pick
from rlrun.spaces.leaves import AGENTS, Leaf

ROWS, WHOLE_OBS = "rows", "obs"
MASK, LINKS, EDGES, EDGES_MASK = SUFFIXES = ("_mask", "_edge_links", "_edges", "_edges_mask")

FIRST_CAPACITY = 4

Sizes = dict[str, int]
"""A number of rows for each set by its name, and with `EDGES` after that name, of edges."""


class TooManyRows(UsageError):
    """An observation does not fit its padded arrays. Whoever can makes more room, and goes on."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.sizes = sizes

    def __str__(self) -> str:
        found = ", ".join(f"{name} has {size:,} rows" for name, size in self.sizes.items())
        return f"An observation is larger than its padded arrays: {found}."


class Set(NamedTuple):
    """Agents of a team that have the same key share its `name`, and so its size."""

    name: str
    is_ragged: bool
    rows: Leaf
    mask: Leaf | None
    links: Leaf | None
    edges: Leaf | None
    edges_mask: Leaf | None

    @property
    def capacity(self) -> int:
        return self.rows.space.shape[0]

    def leaves(self) -> Iterator[tuple[Leaf, str, Leaf | None]]:
        """Each of its arrays, with the name of that's size and the mask of its rows."""
        for leaf in filter(None, (self.rows, self.mask)):
            yield leaf, self.name, self.mask
        for leaf in filter(None, (self.links, self.edges, self.edges_mask)):
            yield leaf, self.name + EDGES, self.edges_mask


def sets_in(space: Any, is_team: bool = False) -> Iterator[Set]:
    leaves = {path: Leaf(path, part) for path, part in arrays_of(space)}
    for path, leaf in leaves.items():
        if getattr(leaf.space, "is_set", False):
            is_ragged = bool(path and _part_at(space, path[:-1]).ragged)
            beside = (
                leaves.get((*path[:-1], f"{path[-1]}{x}")) if path else None for x in SUFFIXES
            )
            yield Set(name_of(path[:-1] if is_ragged else path, is_team), is_ragged, leaf, *beside)


def name_of(path: Path, is_team: bool) -> str:
    own = path[2:] if is_team and path[:1] == (AGENTS,) else path
    return ".".join(map(str, own)) or WHOLE_OBS


def padded_space(ragged: Ragged) -> Parts:
    def table(space: Any) -> tuple[int, int]:
        return FIRST_CAPACITY, sum(_width(part) for _, part in arrays_of(space))

    flags = Box((FIRST_CAPACITY,), "bool")
    parts = {ROWS: Box(table(ragged.row), is_set=True), ROWS + MASK: flags}
    if ragged.is_graph:
        parts |= {ROWS + LINKS: Box((FIRST_CAPACITY, 2), "int64"), ROWS + EDGES_MASK: flags}
    if ragged.edge:
        parts[ROWS + EDGES] = Box(table(ragged.edge))
    return Parts(tuple(parts.values()), tuple(parts), ragged)


def as_arrays(space: Any, value: Any) -> Any:
    """An env's observation, with each `Sequence` and `Graph` as a Dict of unpadded arrays."""
    if not isinstance(space, Parts):
        return value
    if space.ragged:
        is_done = isinstance(value, Mapping) and ROWS + MASK in value
        return dict(value) if is_done else _unravelled(space, space.ragged, value)
    if not isinstance(value, Mapping | Sequence):
        return value  # What reads it says that a part is missing.
    given = dict(value if isinstance(value, Mapping) else enumerate(value))
    return given | {key: as_arrays(part, given[key]) for key, part in space.items() if key in given}


def sizes_in(sets: Sequence[Set], arrays: Any) -> Sizes:
    """Those of the result of `as_arrays`, which may have leading axes, and lack a set."""
    found = Sizes()
    for leaf, name, _ in (entry for each in sets for entry in each.leaves()):
        shape = np.shape(_get(arrays, leaf))
        if len(shape) >= len(leaf.space.shape):
            found[name] = max(found.get(name, 0), shape[-len(leaf.space.shape)])
    return found


def pad(sets: Sequence[Set], arrays: Any, xp: Any = np) -> Any:
    """The result of `as_arrays`, changed to its full size and to 0 wherever a row is not real."""
    too_many = Sizes()
    for each in sets:
        for leaf, name, mask in each.leaves():
            if (array := _get(arrays, leaf)) is None or (flags := _get(arrays, mask)) is None:
                continue
            array, is_real = xp.asarray(array), xp.asarray(flags) != 0
            if array.shape[: is_real.ndim] != is_real.shape:
                continue  # What reads it names the wrong shape.
            if leaf is not mask:
                cleared = xp.where(with_axes(is_real, array.ndim), array, 0)
                pick(arrays, leaf.path[:-1])[leaf.path[-1]] = cleared
            if each.is_ragged and is_real[..., leaf.space.shape[0] :].any():
                too_many[name] = int(is_real.nonzero()[-1].max()) + 1
    if too_many:
        raise TooManyRows(too_many)
    for leaf in (entry[0] for each in sets if each.is_ragged for entry in each.leaves()):
        if (array := _get(arrays, leaf)) is not None:
            fitted = resize(array, -len(leaf.space.shape), leaf.space.shape[0])
            pick(arrays, leaf.path[:-1])[leaf.path[-1]] = fitted
    return arrays


def resize(array: Any, axis: int, size: int) -> Any:
    """Cut short along an axis, or filled up with zeros."""
    before, axis = array.shape[axis], axis % array.ndim
    if before == size:
        return array
    if isinstance(before - size, int) and before > size:
        return array[(*[slice(None)] * axis, slice(size))]
    if isinstance(array, np.ndarray) and isinstance(size, int):  # Many times faster than np.pad.
        filled = np.zeros((*array.shape[:axis], size, *array.shape[axis + 1 :]), array.dtype)
        filled[(*[slice(None)] * axis, slice(before))] = array
        return filled
    widths = [(0, size - before if each == axis else 0) for each in range(array.ndim)]
    import jax.numpy as jnp  # Env workers never get here.

    return jnp.pad(array, widths)


def with_axes(flags: Any, ndim: int) -> Any:
    """Flags of rows, in a shape that fits their array."""
    return flags.reshape(*flags.shape, *[1] * (ndim - flags.ndim))


def _get(arrays: Any, leaf: Leaf | None) -> Any:
    try:
        return pick(arrays, leaf.path) if leaf else None
    except (KeyError, IndexError, TypeError):
        return None


def _part_at(space: Any, path: Path) -> Any:
    for key in path:
        space = dict(space.items())[key]
    return space


def _width(space: Box | Choices) -> int:
    return math.prod(space.shape) if isinstance(space, Box) else sum(space.sizes)


def _unravelled(space: Parts, ragged: Ragged, value: Any) -> dict[str, Any]:
    try:
        rows, edges, links = value if ragged.is_graph else (value, None, None)
        found = {ROWS: (table := _table(ragged.row, rows)), ROWS + MASK: np.ones(len(table), bool)}
        if not ragged.is_graph:
            return found
        links = np.zeros((0, 2), int) if links is None or not len(links) else np.asarray(links)
        if links.shape[1:] != (2,) or ((links < 0) | (links >= len(table))).any():
            raise ValueError(f"its edge_links must be [edge, 2], and name its {len(table)} nodes")
        found |= {ROWS + LINKS: links, ROWS + EDGES_MASK: np.ones(len(links), bool)}
        if ragged.edge:
            found[ROWS + EDGES] = _table(ragged.edge, () if edges is None else edges)
            if len(found[ROWS + EDGES]) != len(links):
                raise ValueError("it needs as many edges as edge_links")
        return found
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise UsageError(f"The observation does not fit its space {space}: {error}") from None


def _table(space: Any, rows: Any) -> Any:
    """`[row, feature]`, from a value for each row or from those stacked. Choices become one-hot."""
    is_tuple_space = isinstance(space, Parts) and not space.keys
    is_stacked = isinstance(rows, Mapping | np.ndarray) or (
        is_tuple_space and len(rows) and isinstance(rows[0], np.ndarray | Mapping)
    )
    columns = []
    for path, part in arrays_of(space):
        array = np.asarray(pick(rows, path) if is_stacked else [pick(row, path) for row in rows])
        array = array if len(array) else np.zeros((0, *part.shape), part.dtype)
        (leaf := Leaf(path, part)).check_form(array.shape[1:], array.dtype)
        array = leaf.encode(array.reshape(len(array), *part.shape))
        if isinstance(part, Box):
            columns.append(array.reshape(len(array), _width(part)) * np.float32(part.scale))
        else:
            columns += [array[:, n, None] == np.arange(size) for n, size in enumerate(part.sizes)]
    return np.concatenate(columns, axis=1, dtype=np.float32)
