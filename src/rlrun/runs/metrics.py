"""The log of a run: `metrics.jsonl`, and the same numbers for TensorBoard."""

import json
import time
from pathlib import Path
from typing import Any

from rlrun.runs import files


class MetricsLog:
    """Opening it drops what was logged after the checkpoint that a run continues from."""

    def __init__(self, path: Path, keep_lines: int, tensorboard: bool) -> None:
        self.path = path
        kept = read_metrics(path)[:keep_lines]
        files.write_text(path, "".join(map(_line, kept)))
        self.lines = len(kept)
        self.events = _Events(path.parent / "tensorboard") if tensorboard else None
        for row in kept:
            self._show(row)

    def append(self, row: dict[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(_line(row))
        self.lines += 1
        self._show(row)

    def sync(self) -> None:
        files.sync(self.path)

    def _show(self, row: dict[str, float]) -> None:
        if self.events:
            self.events.append(row)


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """Every whole line. A killed process may have left half of one."""
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]


def curve(rows: list[dict[str, Any]], name: str) -> tuple[list[int], list[float]]:
    """The steps and values of one metric."""
    return [row["step"] for row in rows if name in row], [row[name] for row in rows if name in row]


def _line(row: dict[str, float]) -> str:
    return json.dumps(row) + "\n"


class _Events:
    """Appends to an event file with no thread and no open file, of which a sweep has too few."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for old in folder.glob("events.out.tfevents.*.rlrun"):
            old.unlink()
        # A new name makes a running TensorBoard read the file from its start.
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.rlrun"
        self._write(file_version="brain.Event:2")

    def append(self, row: dict[str, float]) -> None:
        values = [
            {"tag": name, "simple_value": value} for name, value in row.items() if name != "step"
        ]
        self._write(step=row["step"], summary={"value": values})

    def _write(self, **fields: Any) -> None:
        # TensorBoard's own writer takes ten times as long to import as these.
        from google_crc32c import value as crc32c
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), **fields).SerializeToString()
        with self.path.open("ab") as file:
            for part in (len(event).to_bytes(8, "little"), event):
                crc = crc32c(part)
                masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32  # As a TFRecord has it.
                file.write(part + masked.to_bytes(4, "little"))
