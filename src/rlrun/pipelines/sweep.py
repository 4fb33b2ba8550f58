"""`rlrun train --multirun`, and `rlrun resume` on its folder: a grid, or a search."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.config.request import Request
from rlrun.runs.folder import SEARCH_FILE
from rlrun.sweeps import grid
from rlrun.sweeps.grid import Announce, SweepResult
from rlrun.sweeps.launchers import search_settings
from rlrun.system.importing import require_extra
from rlrun.training.progress import OnProgress
from rlrun.training.resuming import Consent


def start(request: Request, on_progress: OnProgress, announce: Announce) -> SweepResult:
    if search_settings(request.hydra, any(override.interval for override in request.overrides)):
        from rlrun.sweeps.search import search

        return search(request, on_progress, announce)
    return grid.sweep(request, on_progress, announce)


def resume(
    folder: Path,
    texts: Sequence[str],
    on_progress: OnProgress,
    announce: Announce,
    consent: Consent,
) -> SweepResult:
    if (folder / SEARCH_FILE).exists():
        require_extra("optuna", "A search")
        from rlrun.sweeps.search import resume_search

        return resume_search(folder, texts, on_progress, announce, consent)
    return grid.resume_sweep(folder, texts, on_progress, announce, consent)
