"""The unit of work of every launcher: bring the runs of one batch to their end."""

import contextlib
import dataclasses
import logging
import resource
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from rlrun.core.errors import RunError, UsageError
from rlrun.pipelines import runtime
from rlrun.pipelines.check import Checker, program_of
from rlrun.pipelines.driver import drive
from rlrun.pipelines.progress import Progress, Watcher
from rlrun.pipelines.resume import amended_config, is_finished, reopen
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.tracker import Tracker
from rlrun.runs.folder import RunFolder, locked

log = logging.getLogger(__name__)

Batch = Sequence[Path]


class BatchRunner:
    """Runs batches one after another in this process, and reuses what they share.

    A first start, a resume and a requeued job are the same to it. It raises for no run's failure.
    """

    def __init__(self, cores: int | None, watcher: Watcher, stop: StopRequest) -> None:
        self.checker, self.watcher, self.stop = Checker(cores), watcher, stop
        self.program: Any = None

    def __call__(self, batch: Batch) -> None:
        _allow_open_files(len(batch) + 1024)  # A lock for each run.
        with contextlib.ExitStack() as locks:
            by_step: dict[int, dict[int, Tracker]] = defaultdict(dict)
            for lane, path in enumerate(batch):
                if tracker := self._open(RunFolder(path), locks):
                    by_step[tracker.step][lane] = tracker
            # Runs that a kill left at different steps go on separately, but at the batch's width.
            for trackers in by_step.values():
                if self.stop.received:
                    return
                some = next(iter(trackers.values()))
                setups = [trackers.get(lane, some).setup for lane in range(len(batch))]
                self._forget_other_programs(program_of(some.setup))
                drive(setups, trackers, runtime.devices(some.config.device), self.stop)
                for tracker in trackers.values():
                    _tell_trace(tracker.folder, tracker.error)

    def _open(self, folder: RunFolder, locks: contextlib.ExitStack) -> Tracker | None:
        try:
            locks.enter_context(locked(folder.path))
        except UsageError as error:
            log.warning(str(error))
            return None
        try:
            config = amended_config(folder, {})
            if not is_finished(folder.read_result(), config):
                return reopen(folder, self.checker(config, folder), self.watcher)
        except (UsageError, RunError) as error:
            mark_failed(folder, str(error), self.watcher)
            _tell_trace(folder, error)
        return None

    def _forget_other_programs(self, program: Any) -> None:
        if self.program not in (None, program):
            jax.clear_caches()  # Or a sweep over many shapes would keep the code of them all.
        self.program = program


def mark_failed(folder: RunFolder, error: str, watcher: Watcher) -> None:
    result = dataclasses.replace(folder.read_result(), status="failed", error=error)
    folder.write_result(result)
    watcher(Progress(folder.path, "failed", result.steps, result.steps, {}))


def _tell_trace(folder: RunFolder, error: Exception | None) -> None:
    if trace := getattr(error, "trace", ""):
        log.warning(f"{folder.path} failed:\n{trace}")


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
