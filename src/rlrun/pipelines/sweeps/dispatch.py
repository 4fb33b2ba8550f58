"""Which kind of sweep a request or a folder means."""

from collections.abc import Sequence
from pathlib import Path

from rlrun.config.launchers import search_settings
from rlrun.core.importing import require_extra
from rlrun.pipelines.progress import Watcher
from rlrun.pipelines.request import Request
from rlrun.pipelines.sweeps import grid
from rlrun.pipelines.sweeps.grid import Announce, SweepResult
from rlrun.runs.folder import SEARCH_FILE


def start(request: Request, watcher: Watcher, announce: Announce) -> SweepResult:
    if search_settings(request.hydra, any(override.interval for override in request.overrides)):
        from rlrun.pipelines.sweeps.search import search

        return search(request, watcher, announce)
    return grid.sweep(request, watcher, announce)


def resume(folder: Path, texts: Sequence[str], watcher: Watcher, announce: Announce) -> SweepResult:
    if (folder / SEARCH_FILE).exists():
        require_extra("optuna", "A search")
        from rlrun.pipelines.sweeps.search import resume_search

        return resume_search(folder, texts, watcher, announce)
    return grid.resume_sweep(folder, texts, watcher, announce)
