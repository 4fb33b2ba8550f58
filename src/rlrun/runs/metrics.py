"""Reading a run's `metrics.jsonl`."""

import json
from pathlib import Path
from typing import Any


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Every whole line. A killed process may have left half of one."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]


def curve(rows: list[dict[str, Any]], name: str) -> tuple[list[int], list[float]]:
    """The steps and values of one metric."""
    return [row["step"] for row in rows if name in row], [row[name] for row in rows if name in row]
