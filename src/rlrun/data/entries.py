"""The numbers of a role's columns, each with its name, and their places in a space."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.data.columns import Table
from rlrun.data.roles import own_name, present_name, spelling, undated
from rlrun.spaces.kinds import Parts, Path, arrays_of


class Entry(NamedTuple):
    column: str
    name: str
    """The column's own, less its role's prefix, and with an index if its cells are lists."""
    values: NDArray[np.float64]


def entries_of(table: Table, role: str, needed: Any = True) -> list[Entry]:
    numbers = {column: table.numbers(column, needed) for column in table.require(role)}

    def named(names: Sequence[Any]) -> list[Entry]:
        return [
            Entry(column, name if name and values.shape[1] == 1 else _indexed(name, index), each)
            for name, (column, values) in zip(names, numbers.items(), strict=True)
            for index, each in enumerate(values.T)
        ]

    # A prefix stays where it tells columns apart: `obs_0` and `state_0`, or `state_of_charge`
    # beside `price`.
    if None not in (own := [own_name(column, role) for column in numbers]):
        entries = named(own)
        if len({entry.name for entry in entries}) == len(entries):
            return entries
    return named(list(numbers))


def _indexed(name: str, index: int) -> str:
    return f"{name}_{index}" if name else str(index)


def next_entries(table: Table, obs: list[Entry], space: Any, needed: Any) -> list[Entry]:
    """Those of the next observation, each in the place and under the name of its twin in `obs`."""
    later, columns = entries_of(table, "next_obs", needed), table.roles["next_obs"]
    if len(later) != len(obs):
        raise table.error(
            f"obs has {len(obs)} numbers in {table.roles['obs']}, and next_obs has {len(later)} "
            f"in {columns}. Say which are which in expert.columns.obs and expert.columns.next_obs"
        )
    if twins := _twins(obs, later):
        later = twins
    elif _have_words(obs) and _have_words(later):
        if isinstance(space, Parts):
            return later
        if "next_obs" not in table.given:
            raise table.error(
                f"{columns} are not named after {table.roles['obs']}. Give them in that order in "
                "expert.columns.next_obs"
            )
    return [ours._replace(name=theirs.name) for ours, theirs in zip(later, obs, strict=True)]


def _twins(obs: list[Entry], later: list[Entry]) -> list[Entry] | None:
    """`later` in the order of `obs`, if their names pair them all."""
    pairs = zip(obs, later, strict=True)
    if all(spelling(ours.column) == undated(theirs.column) for ours, theirs in pairs):
        return later
    for form in (str, spelling, lambda name: present_name(name) or "0"):
        by_name = {form(entry.name): entry for entry in later}
        names = [form(entry.name) for entry in obs]
        if len(by_name) == len(later) and by_name.keys() == set(names):
            return [by_name[name] for name in names]
    return None


def _have_words(entries: list[Entry]) -> bool:
    """Numbers alone say nothing against the order in which they come."""
    return any(re.search(r"[^\d_]", present_name(entry.name)) for entry in entries)


def keys_of(space: Any) -> set[str]:
    """What a space calls its parts and their entries."""
    return {name for path, part in arrays_of(space) for name in (*_keys(path), *part.names)}


def place(table: Table, role: str, entries: list[Entry], space: Any) -> dict[Path, list[Entry]]:
    """The entries of each array: by the array's names, or else by its keys, or else in order."""
    parts = dict(arrays_of(space))
    sizes = {path: math.prod(part.shape) for path, part in parts.items()}
    if len(entries) != sum(sizes.values()):
        raise table.error(
            f"{role} has {len(entries)} numbers in {table.roles[role]}, and {space} takes "
            f"{sum(sizes.values())}"
        )
    free = dict(enumerate(entries))
    placed = {path: _take_named(table, role, part.names, free) for path, part in parts.items()}
    fits = [
        (fit, -index, -order, path)
        for order, path in enumerate(parts)
        for index, entry in free.items()
        if not placed[path] and (fit := _fit(entry, _keys(path)))
    ]
    chosen, counts = {}, Counter[Path]()
    for _, index, _, path in sorted(fits, reverse=True):
        if -index not in chosen and counts[path] < sizes[path]:
            chosen[-index] = path
            counts[path] += 1
    for index in sorted(chosen):
        placed[chosen[index]].append(free[index])
    if short := [path for path in parts if len(placed[path]) < sizes[path]]:
        raise table.error(
            f"the key {short[0][-1]!r} needs {sizes[short[0]]} columns whose names end in it, "
            f"among {table.roles[role]}"
        )
    return placed


def _take_named(
    table: Table, role: str, names: Sequence[str], free: dict[int, Entry]
) -> list[Entry]:
    exact = {entry.name: index for index, entry in free.items()}
    loose = {spelling(name): index for name, index in exact.items()}
    taken = []
    for name in names:
        if (index := exact.get(name, loose.get(spelling(name)))) not in free:
            raise table.error(
                f"the agent's {role} has {name!r} among {list(names)}, and none of "
                f"{table.roles[role]} is named so"
            )
        taken.append(free.pop(index))
    return taken


def _keys(path: Path) -> list[str]:
    return [key for key in path if isinstance(key, str)]


def _fit(entry: Entry, keys: list[str]) -> tuple[int, ...] | None:
    """How well a name ends in these keys, if at all. `unit_price` fits `price`, but less well."""
    if not keys:
        return (0,)
    for first in range(len(keys)):
        ending = r"(_\d+)*_".join(re.escape(spelling(key)) for key in keys[first:]) + r"[_\d]*"
        is_whole = bool(re.fullmatch(ending, spelling(entry.name)))
        names = (entry.name, entry.column, entry.column.lower())
        if is_whole or any(re.search(rf"(^|_){ending}$", spelling(name)) for name in names):
            return 1, is_whole, len("_".join(keys[first:])), keys[-1] in entry.column
    return None
