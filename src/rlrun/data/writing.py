"""Recorded episodes as a table with a row for each step."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError
from rlrun.core.text import printable
from rlrun.data import teams
from rlrun.data.cells import EITHER_WAY, is_parquet
from rlrun.data.recording import Recording
from rlrun.data.roles import PREFIXES, in_order
from rlrun.spaces.kinds import Parts
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module

MOST_COLUMNS = 100
"""A larger array, such as an image, is one column of lists."""

Column = tuple[str, NDArray[Any]]


def write_table(path: Path, spaces: Spaces, episodes: Iterable[Recording]) -> None:
    tables = (_columns(number, episode, spaces) for number, episode in enumerate(episodes))
    if is_parquet(path):
        arrow = import_module("pyarrow")
        whole = arrow.concat_tables(map(arrow.table, tables))
        import_module("pyarrow.parquet").write_table(whole, path)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        for number, columns in enumerate(tables):
            if number == 0:
                writer.writerow(columns)
            writer.writerows(map(_text, row) for row in zip(*columns.values(), strict=True))


def write_trace(path: Path, spaces: Spaces, episodes: Sequence[Recording]) -> None:
    """For a spreadsheet: with the env's `info`, and without next observations and images."""
    keys = list(dict.fromkeys(key for each in episodes for info in each.infos for key in info))
    tables = [
        [
            *(column for column in step_columns(number, episode, spaces) if column[1].ndim == 1),
            *((f"info_{key}", [info.get(key, "") for info in episode.infos]) for key in keys),
        ]
        for number, episode in enumerate(episodes)
    ]
    names = [printable(name) for name, _ in tables[0]]
    # Excel reads other letters as UTF-8 only after a byte order mark.
    encoding = "utf-8" if "".join(names).isascii() else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        # In quotes, so that no separator within a key starts a cell, in any locale.
        csv.writer(file, quoting=csv.QUOTE_ALL).writerow(names)
        for table in tables:
            rows = zip(*(values for _, values in table), strict=True)
            csv.writer(file).writerows(map(_text, row) for row in rows)


def step_columns(number: int, episode: Recording, spaces: Spaces) -> list[Column]:
    """Each name begins with its role, so a spreadsheet takes no key for a formula or a number."""
    steps = len(episode.rewards)
    return [
        ("episode", np.full(steps, number)),
        ("step", np.arange(steps)),
        *((name, values[:-1]) for name, values in _seen(episode, spaces)),
        *arrays("action", spaces.unshaped().action, episode.actions),
        ("reward", episode.rewards),
        ("terminated", episode.terminations),
        ("truncated", episode.truncations),
    ]


def _seen(episode: Recording, spaces: Spaces) -> Iterator[Column]:
    yield from arrays("obs", spaces.obs, episode.observations)
    if episode.masks is not None:
        yield from arrays("mask", None, episode.masks)


def _columns(number: int, episode: Recording, spaces: Spaces) -> dict[str, list[Any]]:
    steps, columns = len(episode.rewards), step_columns(number, episode, spaces)
    columns += [(f"next_{name}", values[1:]) for name, values in _seen(episode, spaces)]
    if spaces.duration:
        columns.append((f"info_{spaces.duration}", episode.durations(spaces.duration)))
    if episode.agents is not None:
        columns += zip(
            teams.outcome_columns(spaces), episode.agents.reshape(steps, -1).T, strict=True
        )
    names = [name for name, _ in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two keys would share the column {twice[0]!r}. Name a folder in --out.")
    return {name: values.tolist() for name, values in columns}


def arrays(name: str, space: Any, values: Any) -> Iterator[Column]:
    if isinstance(space, Parts):
        for index, (key, part) in enumerate(space.items()):
            yield from arrays(f"{name}_{key if isinstance(key, str) else index}", part, values[key])
        return
    flat = np.reshape(values, (len(values), -1))
    # An agent from a table keeps its columns' names, if they are read back in the same order.
    own = [f"{name}_{each}" for each in space.names] if space and name in PREFIXES else []
    if own and in_order(own) == own:
        yield from zip(own, flat.T, strict=True)
    elif flat.shape[1] > MOST_COLUMNS:
        yield name, flat
    elif flat.shape[1] == 1:
        yield name, flat[:, 0]
    else:
        yield from ((f"{name}_{index}", column) for index, column in enumerate(flat.T))


def _text(cell: Any) -> str:
    text = str(cell)
    return f"{text}0" if re.match(EITHER_WAY, text) else text
