"""Reading a run's `metrics.jsonl`."""

from pathlib import Path
from typing import Any

import msgspec

from rlrun.core.errors import warn_once
from rlrun.runs.files import from_json


def read_lines(path: Path) -> list[bytes]:
    """Every whole line. A killed process may have left half of one."""
    content = path.read_bytes() if path.is_file() else b""
    return [line for line in content.split(b"\n")[:-1] if line.strip()]


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """The lines that are not damaged."""
    rows, damaged = [], []
    for number, line in enumerate(read_lines(path), 1):
        try:
            msgspec.convert(row := from_json(line), dict[str, float])
            msgspec.convert(row.get("step"), int)
            rows.append(row)
        except ValueError:
            damaged.append(number)
    if damaged:
        more = f", and so are {len(damaged) - 1} more" if len(damaged) > 1 else ""
        warn_once(f"Line {damaged[0]} of {path} is damaged and is left out{more}.")
    return rows


def curve(rows: list[dict[str, Any]], name: str) -> tuple[list[int], list[float]]:
    """The steps and values of one metric."""
    return [row["step"] for row in rows if name in row], [row[name] for row in rows if name in row]
