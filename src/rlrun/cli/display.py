"""Live progress: a table on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
from pathlib import Path
from typing import Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table

from rlrun.cli.console import Streams, clock, command, text
from rlrun.core.errors import RunError
from rlrun.core.text import number
from rlrun.training.progress import Progress

PLAIN_LINE_EVERY_S = 5.0
METRICS = {
    "return": "train/return",
    "eval": "eval/return",
    "random": "random_return",
    "success": "eval/success_rate",
    "loss": "train/loss",
    "ε": "train/eps",
}
MAX_INFO_ROWS = 8
STATUS_STYLES = {"finished": "green", "failed": "red", "interrupted": "yellow", "running": "cyan"}


class Display:
    """Watches one run or a sweep. If that is interrupted, says how to resume it."""

    def __init__(self, streams: Streams, quiet: bool) -> None:
        self.streams, self.quiet = streams, quiet
        self.runs: dict[Path, Progress] = {}
        self.folder: Path | None = None
        self.sweep_size: int | None = None
        self.live: Live | None = None
        self.began = self.last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.live:
            self.live.stop()
        if self.folder and isinstance(error, KeyboardInterrupt | RunError):
            how = "was interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            what = "run" if self.sweep_size is None else "sweep"
            self.streams.tell(f"The {what} {how}. To continue from its last checkpoint:", "yellow")
            self.streams.tell(f"  {command('resume', self.folder)}", "bold")

    def announce(self, folder: Path, runs: int) -> None:
        self.sweep_size = runs
        self._begin(folder, f"Training {runs} runs in {folder}")

    def __call__(self, progress: Progress) -> None:
        self.runs[progress.run_dir] = progress
        if self.folder is None:
            self._begin(progress.run_dir, f"Training in {progress.run_dir}")
        if self.quiet or self.live:
            return
        if progress.status != "running" or time.monotonic() - self.last_line > PLAIN_LINE_EVERY_S:
            self.last_line = time.monotonic()
            name = (
                ""
                if self.sweep_size is None
                else f"[{self._ended()}/{self.sweep_size}] {self._name(progress)}  "
            )
            cells = "  ".join(
                f"{label.replace('ε', 'eps')} {value}"
                for label, value in _cells(progress).items()
                if value != "-"
            )
            self.streams.tell(f"{name}{progress.status}  {cells}")

    def _begin(self, folder: Path, heading: str) -> None:
        self.folder = folder
        if not self.quiet:
            self.streams.tell(heading, "bold")
            if self.streams.err.is_interactive:
                self.live = Live(
                    console=self.streams.err, get_renderable=self._render, refresh_per_second=4
                )
                self.live.start()

    def _render(self) -> RenderableType:
        runs = list(self.runs.values())  # Called from Rich's thread, while the dict changes.
        if self.sweep_size is not None:
            return self._sweep_table(runs)
        if not runs or not (runs[0].metrics or runs[0].step):
            return text("Compiling ...", "dim")
        table = _table(_cells(runs[0]))
        table.add_row(*_cells(runs[0]).values())
        return Group(
            ProgressBar(runs[0].total, runs[0].step, width=min(self.streams.err.width, 72)),
            "",
            table,
            *_info_table(runs[0]),
        )

    def _sweep_table(self, runs: list[Progress]) -> RenderableType:
        columns = _columns(runs)
        table = _table(["run", "status", "steps", *columns])
        max_rows = max(self.streams.err.height - 6, 3)
        # If not all fit: those that are training, then those that ended last.
        shown = sorted(runs, key=lambda run: run.status == "running")[-max_rows:]
        for run in sorted(shown):
            percent = f"{run.step / max(run.total, 1):.0%}"
            values = (number(run.metrics.get(name)) for name in columns.values())
            table.add_row(
                text(self._name(run)), text(run.status, STATUS_STYLES[run.status]), percent, *values
            )
        counts = Counter(run.status for run in runs)
        parts = [f"{count} {status}" for status, count in counts.items()]
        done = sum(1 if run.status != "running" else run.step / run.total for run in runs)
        size, seconds = self.sweep_size or 1, time.monotonic() - self.began
        left = f"; {clock(seconds * (size - done) / done)} left" if done else ""
        return Group(
            table, text(f"{', '.join([*parts, f'{size - len(runs)} waiting'])}{left}", "dim")
        )

    def _ended(self) -> int:
        return sum(run.status != "running" for run in self.runs.values())

    def _name(self, progress: Progress) -> Path:
        return progress.run_dir.relative_to(self.folder or "")


def _cells(progress: Progress) -> dict[str, str]:
    speed = progress.metrics.get("time/steps_per_s")
    return {
        "steps": f"{progress.step:,}/{progress.total:,}",
        "steps/s": number(speed),
        "left": clock((progress.total - progress.step) / speed) if speed else "-",
        **{
            label: number(progress.metrics.get(name))
            for label, name in _columns([progress]).items()
        },
    }


def _columns(runs: list[Progress]) -> dict[str, str]:
    has_success = any(METRICS["success"] in run.metrics for run in runs)
    return {label: name for label, name in METRICS.items() if has_success or label != "success"}


def _info_table(progress: Progress) -> list[RenderableType]:
    """The env's own figures, if it has any."""
    columns = {
        "train last": "train/info/",
        "train sum": "train/info_sum/",
        "eval last": "eval/info/",
        "eval sum": "eval/info_sum/",
    }
    parts = (name.partition("/info_sum/") for name in progress.metrics)
    keys = list(dict.fromkeys(key for _, found, key in parts if found))
    table = _table(["info", *columns])
    for key in keys[:MAX_INFO_ROWS]:
        table.add_row(text(key), *(number(progress.metrics.get(p + key)) for p in columns.values()))
    return ["", table] if keys else []


def _table(labels: list[str] | dict[str, str]) -> Table:
    columns = (
        Column(
            label,
            justify="left" if label in ("run", "status", "info") else "right",
            no_wrap=label != "run",
        )
        for label in labels
    )
    return Table(*columns, box=None, header_style="dim", pad_edge=False)
