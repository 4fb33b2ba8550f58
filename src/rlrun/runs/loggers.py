"""Where a run's metrics are written: `metrics.jsonl`, and TensorBoard."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from rlrun.runs import files
from rlrun.runs.metrics import read_lines, read_metrics


class Logger(Protocol):
    def write(self, step: int, metrics: Mapping[str, float]) -> None: ...


class JsonLinesLogger:
    """Opening it drops what was logged after the checkpoint that a run continues from."""

    def __init__(self, path: Path, keep_lines: int) -> None:
        kept = read_lines(path)[:keep_lines]
        with files.replacing(path) as draft:
            draft.write_bytes(b"".join(line + b"\n" for line in kept))
        self.path, self.lines = path, len(kept)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(_line({"step": step, **metrics}))
        self.lines += 1

    def copy_to(self, logger: Logger) -> None:
        for row in read_metrics(self.path):
            logger.write(row.pop("step"), row)

    def sync(self) -> None:
        files.sync(self.path)


class TensorBoardLogger:
    """Appends to an event file with no thread or open file, which a large sweep would exhaust."""

    def __init__(self, folder: Path, step: int, earlier: JsonLinesLogger) -> None:
        """It continues after `step`. Earlier files stay, since TensorBoard may have them open."""
        folder.mkdir(exist_ok=True)
        continues = any(folder.glob("events.out.tfevents.*.rlrun"))
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.rlrun"
        self._write_event(file_version="brain.Event:2")
        if not continues:
            earlier.copy_to(self)
        # A restart makes TensorBoard drop the steps from there on. It may ignore the first one.
        for _ in range(2 * continues):
            self._write_event(step=step + 1, session_log={"status": "START"})

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        self._write_event(step=step, summary={"value": values})

    def _write_event(self, **fields: Any) -> None:
        # TensorBoard's own writer takes ten times as long to import as these.
        from google_crc32c import value as crc32c
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), **fields).SerializeToString()
        with self.path.open("ab") as file:
            for part in (len(event).to_bytes(8, "little"), event):
                crc = crc32c(part)
                masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32  # As a TFRecord has it.
                file.write(part + masked.to_bytes(4, "little"))


def _line(row: Mapping[str, float]) -> str:
    return json.dumps(row) + "\n"
