"""The progress of a run that is started from a script or a notebook."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from rlrun.core.text import number
from rlrun.training.progress import OnProgress, Progress, ignore_progress

SHOWN = {"return": "train/return", "eval": "eval/return", "success": "eval/success_rate"}


@contextlib.contextmanager
def progress_bar(wanted: bool | None) -> Iterator[OnProgress]:
    """With None there is one on a terminal and in a notebook, and none in a log file."""
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules if wanted is None else wanted):
        yield ignore_progress
        return
    from tqdm import tqdm  # Its plain bar needs none of a notebook's widgets.

    bars: list[Any] = []

    def show(progress: Progress) -> None:
        if not bars:
            name = progress.run_dir.name
            bar = tqdm(None, name, progress.total, initial=progress.step, unit=" steps")
            bars.append(stack.enter_context(bar))
        found = {label: progress.metrics.get(name) for label, name in SHOWN.items()}
        bars[0].set_postfix({k: number(x) for k, x in found.items() if x is not None}, False)
        bars[0].update(progress.step - bars[0].n)

    with contextlib.ExitStack() as stack:
        yield show
