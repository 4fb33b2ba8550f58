"""The unit of work of every launcher: bring the runs of one batch to their end."""

import contextlib
import dataclasses
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from rlrun.core.errors import RunError, UsageError
from rlrun.inference.loading import naming_working_dir
from rlrun.runs.folder import RunFolder, locked
from rlrun.system import process, runtime
from rlrun.system.signals import StopRequest
from rlrun.training.preflight import Preflight, program_of
from rlrun.training.progress import OnProgress, Progress
from rlrun.training.resuming import amended_config, is_finished, reopen
from rlrun.training.run import TrainingRun
from rlrun.training.trainer import train_batch

log = logging.getLogger(__name__)

Batch = Sequence[Path | None]


class BatchRunner:
    """Runs batches one after another in this process, and reuses what they share.

    It treats a first start, a resume and a requeued job alike. A run's failure does not raise.
    """

    def __init__(self, cores: int | None, on_progress: OnProgress, stop: StopRequest) -> None:
        self.preflight, self.on_progress, self.stop = Preflight(cores), on_progress, stop
        self.program: Any = None

    def __call__(self, batch: Batch) -> None:
        """A None in `batch` stands for a run that is left out. It keeps the batch's width."""
        process.allow_open_files(len(batch) + 1024)  # A lock for each run.
        with contextlib.ExitStack() as locks:
            by_step: dict[int, dict[int, TrainingRun]] = defaultdict(dict)
            for index, path in enumerate(batch):
                if path and (run := self._open(RunFolder(path), locks)):
                    by_step[run.step][index] = run
            # Runs killed at different steps continue separately, padded to the same width.
            for runs in by_step.values():
                if self.stop.received:
                    return
                any_run = next(iter(runs.values()))
                setups = [runs.get(index, any_run).setup for index in range(len(batch))]
                self._clear_caches_for(program_of(any_run.setup))
                train_batch(setups, runs, runtime.devices(any_run.config.device), self.stop)
                for run in runs.values():
                    _log_traceback(run.folder, run.error)

    def _open(self, folder: RunFolder, locks: contextlib.ExitStack) -> TrainingRun | None:
        try:
            locks.enter_context(locked(folder.path))
        except UsageError as error:
            log.warning(str(error))
            return None
        config = None
        try:
            config = amended_config(folder, {})
            if not is_finished(folder.read_result(), config):
                with naming_working_dir(folder):
                    return reopen(folder, self.preflight(config, folder), self.on_progress)
        except (UsageError, RunError) as error:
            message = config.without_secrets(str(error)) if config else str(error)
            mark_failed(folder, message, self.on_progress)
            _log_traceback(folder, error)
        return None

    def _clear_caches_for(self, program: Any) -> None:
        if self.program not in (None, program):
            jax.clear_caches()  # Or a sweep over many shapes would keep the code of them all.
        self.program = program


def mark_failed(folder: RunFolder, error: str, on_progress: OnProgress) -> None:
    result = dataclasses.replace(folder.result_or_failure(), status="failed", error=error)
    if folder.config_file.exists():
        folder.write_result(result)
    on_progress(Progress(folder.path, "failed", result.steps, result.steps, {}))


def _log_traceback(folder: RunFolder, error: Exception | None) -> None:
    if isinstance(error, RunError) and error.trace:
        log.warning(f"{folder.path} failed:\n{error.trace}")
