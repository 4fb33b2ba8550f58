"""Where a run's metrics are written: the protocol, `metrics.jsonl`, and TensorBoard."""

import dataclasses
import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from rlrun.runs import files
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_lines, read_metrics
from rlrun.runs.result import Status


@dataclasses.dataclass(frozen=True)
class LoggedRun:
    """What a logger is told when a run starts or resumes.

    Attributes:
        run_dir: The run's folder.
        name: Its `exp_name`, or within a sweep the name of its folder.
        id: Unique to the run, and the same when it resumes.
        group: The name of its sweep's folder, or None.
        config: Its whole config, as nested dicts.
        tags: Its `tags`.
        step: The step after which it goes on. After a kill, later steps are written again.
    """

    run_dir: Path
    name: str
    id: str
    group: str | None
    config: dict[str, Any]
    tags: list[str]
    step: int

    def history(self) -> Iterator[tuple[int, dict[str, float]]]:
        """The step and the metrics of each line that the run has logged so far."""
        for row in read_metrics(RunFolder(self.run_dir).metrics_file):
            yield row.pop("step"), row


class Logger(Protocol):
    """A place for one run's metrics. A class in `log.to` may leave out `open` and `close`."""

    def open(self, run: LoggedRun) -> None:
        """Before the first `write`, and once more at the run's end if the logger has raised."""

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        """One line. Several may have the same step."""

    def close(self, status: Status) -> None:
        """When the run has finished, has failed or is interrupted."""


class JsonLinesLogger:
    """Opening it drops what was logged after the checkpoint that a run continues from."""

    def __init__(self, keep_lines: int) -> None:
        self.lines = keep_lines

    def open(self, run: LoggedRun) -> None:
        self.path = RunFolder(run.run_dir).metrics_file
        kept = read_lines(self.path)[: self.lines]
        with files.replacing(self.path) as draft:
            draft.write_bytes(b"".join(line + b"\n" for line in kept))
        self.lines = len(kept)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
        self.lines += 1

    def close(self, status: Status) -> None:
        pass

    def sync(self) -> None:
        files.sync(self.path)


class TensorBoardLogger:
    """Appends to an event file with no thread or open file, which a large sweep would exhaust."""

    def open(self, run: LoggedRun) -> None:
        """Earlier files stay, since TensorBoard may have them open."""
        folder = run.run_dir / "tensorboard"
        folder.mkdir(exist_ok=True)
        continues = any(folder.glob("events.out.tfevents.*.rlrun"))
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.rlrun"
        self._write_event(file_version="brain.Event:2")
        for step, metrics in () if continues else run.history():
            self.write(step, metrics)
        # A restart makes TensorBoard drop the steps from there on. It may ignore the first one.
        for _ in range(2 * continues):
            self._write_event(step=run.step + 1, session_log={"status": "START"})

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        values = [{"tag": name, "simple_value": value} for name, value in metrics.items()]
        self._write_event(step=step, summary={"value": values})

    def close(self, status: Status) -> None:
        pass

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
