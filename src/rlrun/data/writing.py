"""Recorded episodes as a table with a row for each step."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError
from rlrun.data import teams
from rlrun.data.cells import EITHER_WAY, is_parquet
from rlrun.data.recording import Recording
from rlrun.data.roles import PREFIXES, in_order
from rlrun.spaces.kinds import Parts
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module

MOST_COLUMNS = 100
"""A larger array, such as an image, is one column of lists."""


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


def _columns(number: int, episode: Recording, spaces: Spaces) -> dict[str, list[Any]]:
    """Each name begins with its role, so a spreadsheet takes no key for a formula or a number."""
    steps = len(episode.rewards)
    seen = list(_arrays("obs", spaces.obs, episode.observations))
    if episode.masks is not None:
        seen += _arrays("mask", None, episode.masks)
    columns = [
        ("episode", np.full(steps, number)),
        ("step", np.arange(steps)),
        *((name, values[:-1]) for name, values in seen),
        *_arrays("action", spaces.unshaped().action, episode.actions),
        ("reward", episode.rewards),
        ("terminated", episode.terminations),
        ("truncated", episode.truncations),
        *((f"next_{name}", values[1:]) for name, values in seen),
    ]
    if episode.agents is not None:
        columns += zip(
            teams.outcome_columns(spaces), episode.agents.reshape(steps, -1).T, strict=True
        )
    names = [name for name, _ in columns]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"Two keys would share the column {twice[0]!r}. Name a folder in --out.")
    return {name: values.tolist() for name, values in columns}


def _arrays(name: str, space: Any, values: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(space, Parts):
        for index, (key, part) in enumerate(space.items()):
            yield from _arrays(
                f"{name}_{key if isinstance(key, str) else index}", part, values[key]
            )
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
