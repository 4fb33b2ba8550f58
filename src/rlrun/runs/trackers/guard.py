"""Keeping a tracker's failure away from the training."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from rlrun.runs.loggers import LoggedRun
from rlrun.runs.result import Status

log = logging.getLogger(__name__)


class GuardedLogger:
    """A logger that raises is left alone until the run's end, and then opened again to catch up."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self.name, self.make = name, make
        self.logger: Any = None
        self.works = False

    def open(self, run: LoggedRun) -> None:
        self.run = run
        self._attempt(self._open, "Training goes on, and it is tried again at the end.")

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        if self.works:
            self._attempt(
                lambda: self.logger.write(step, dict(metrics)),
                "Training goes on, and it is tried again at the end.",
            )

    def close(self, status: Status) -> None:
        def finish() -> None:
            if not self.works:
                self._open()
            if hasattr(self.logger, "close"):
                self.logger.close(status)

        self._attempt(finish, "The run's folder has all its metrics.")

    def _open(self) -> None:
        self.logger = self.logger or self.make()
        if hasattr(self.logger, "open"):
            self.logger.open(self.run)

    def _attempt(self, call: Callable[[], None], then: str) -> None:
        try:
            call()
            self.works = True
        except (Exception, SystemExit) as error:
            self.works = False
            log.warning(f"The logger {self.name} raised {type(error).__name__}: {error}\n{then}")
