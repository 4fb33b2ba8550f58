"""The progress that a pipeline reports to the display or to another callback."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from rlrun.runs.result import Status


class Progress(NamedTuple):
    run_dir: Path
    status: Status
    step: int
    total: int
    metrics: dict[str, float]
    """The latest value of each metric."""


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    pass
