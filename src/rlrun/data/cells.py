"""The cells of a CSV, TSV or Parquet file, and the numbers that they spell."""

import contextlib
import csv
import itertools
import math
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError
from rlrun.system.importing import import_module

SUFFIXES = (".csv", ".tsv", ".parquet")
EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
"""A number whose point or comma could as well separate thousands."""
WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_ARRAY_SYNTAX = re.compile(r"\b(np\.\w+|array|tensor)\(|dtype=[\w.]+|[][(),]")


class Sheet(NamedTuple):
    names: list[str]
    columns: list[Any]
    """Arrow's arrays, without the empty rows. An empty cell is null."""
    row_numbers: NDArray[Any]
    """As a spreadsheet counts them."""
    separator: str = ","


def read_sheet(path: Path, has_role: Callable[[str], bool]) -> Sheet:
    """`has_role` says of a column's name whether it is one that a log's header would hold."""
    try:
        return _read_parquet(path) if is_parquet(path) else _read_text(path, has_role)
    except (OSError, ValueError, csv.Error) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _read_parquet(path: Path) -> Sheet:
    table = import_module("pyarrow.parquet").read_table(path)
    is_empty = np.all([column.is_null().to_numpy() for column in table.columns], axis=0)
    rows = np.flatnonzero(~is_empty)
    return Sheet([name.strip() for name in table.column_names], table.take(rows).columns, rows + 1)


def _read_text(path: Path, has_role: Callable[[str], bool]) -> Sheet:
    arrow, compute = import_module("pyarrow"), import_module("pyarrow.compute")
    csv.field_size_limit(2**31 - 1)  # A cell may hold an image.
    # Bytes of another encoding do no harm in a note, and still tell ids apart.
    with path.open(encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        head = list(itertools.islice(file, 100))
        if "\0" in "".join(head[:1]):
            raise ValueError("it is UTF-16, or no text at all. Save it as CSV in UTF-8.")
        separator, header_row, names = _header(head, has_role)
        # Only an open quote keeps the added line from being a row of its own.
        records = _records(itertools.chain(head, file, "\n"), separator)
        rows, chunks, numbers = _data_rows(records, header_row, len(names)), [], []
        while chunk := list(itertools.islice(rows, 256)):
            numbers += [number for number, _ in chunk]
            by_column = zip(*(row for _, row in chunk), strict=True)
            chunks.append([arrow.array(cells, arrow.string()) for cells in by_column])
    texts = (
        compute.utf8_trim_whitespace(arrow.chunked_array(parts))
        for parts in zip(*chunks, strict=True)
    )
    columns = [compute.if_else(compute.equal(text, ""), None, text) for text in texts]
    return Sheet(names, columns, np.array(numbers), separator)


def _records(lines: Any, separator: str) -> Iterator[tuple[int, list[str]]]:
    return enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), start=1)


def _header(lines: list[str], has_role: Callable[[str], bool]) -> tuple[str, int, list[str]]:
    """The separator and the row that give the most names with a role, and that row's names."""
    readings = [
        (separator, number, [name.strip() for name in row])
        for separator in ",;\t|"
        for number, row in _records(lines, separator)
        if any(row)
    ]
    return max(
        readings,
        key=lambda each: (sum(map(has_role, each[2])), -each[1], len(each[2])),
        default=(",", 0, []),
    )


def _data_rows(
    records: Iterator[tuple[int, list[str]]], header_row: int, width: int
) -> Iterator[tuple[int, list[str]]]:
    number, row = 0, list[str]()
    for number, row in records:
        if number < header_row and len(row) == width:
            if 2 * sum(np.isfinite(parse(cell)).all() for cell in row) > width:
                raise ValueError(f"row {number} holds data, above the header in row {header_row}.")
        elif number > header_row and any(map(str.strip, row)):
            if len(row) != width:
                raise ValueError(
                    f"the header has {width} cells, and row {number}, which begins with "
                    f"{row[0][:40]!r}, has {len(row)}. Quote a cell that holds the separator."
                )
            yield number, row
    if row:
        raise ValueError(f"a quote in row {number} is never closed.")


def is_text(column: Any) -> bool:
    return str(column.type) in ("string", "large_string")


def matching(column: Any, pattern: str) -> NDArray[np.bool_]:
    found = import_module("pyarrow.compute").match_substring_regex(column, pattern)
    return np.asarray(found.fill_null(False).to_numpy())


def with_decimals(mark: str) -> str:
    """The pattern of a number that has this decimal mark."""
    return rf"^([+-]?\d*)[{mark}](\d+([eE][+-]?\d+)?)$"


def numbers_in(column: Any, decimal_comma: bool) -> NDArray[np.float64]:
    """`[row, entry]`, with several entries for lists, and NaN for what is no number."""
    if is_text(column):
        if decimal_comma:
            compute = import_module("pyarrow.compute")
            column = compute.replace_substring_regex(column, with_decimals(","), r"\1.\2")
        for kind in ("int64", "float64"):  # A hundred times as fast as `parse`.
            with contextlib.suppress(ValueError):
                return np.asarray(column.cast(kind).to_numpy(), float)[:, None]
    cells = column.to_numpy()
    if cells.dtype.kind in "biuf":
        return np.asarray(cells, float)[:, None]
    parsed = list(map(parse, cells))
    width = statistics.mode([len(row) for row in parsed if all(map(math.isfinite, row))] or [1])
    return np.array([row if len(row) == width else [np.nan] * width for row in parsed])


def parse(cell: Any) -> Sequence[float]:
    """A number, a flag, or a list as JSON, Python or NumPy prints it. NaN for all else."""
    try:
        if not isinstance(cell, str):
            return np.hstack([*np.ravel(cell), []]).astype(float).tolist()  # type: ignore[no-any-return]
        parts = [text := cell.strip().lower().replace("−", "-")]
        # To an accountant, (5) is -5. And in [1,5 2,5] the commas separate nothing.
        is_list = "[" in text or re.match(r"\(.*,[ )]|(np\.\w+|array|tensor)\(", text)
        if is_list and not re.search(r"\d,\d+\s+[-\d]", text):
            parts = _ARRAY_SYNTAX.sub(" ", text).split()
        return [float(WORDS.get(part, part)) for part in parts] or [np.nan]
    except (TypeError, ValueError):
        return [np.nan]
