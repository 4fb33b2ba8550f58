"""All the loggers of one run."""

import re
import uuid
from collections.abc import Mapping

from rlrun.assembly.hooks import logger_makers
from rlrun.config.schema import Config
from rlrun.runs import files
from rlrun.runs.folder import RunFolder
from rlrun.runs.loggers import JsonLinesLogger, LoggedRun, Logger, TensorBoardLogger
from rlrun.runs.result import Status
from rlrun.runs.trackers.guard import GuardedLogger


class RunLog:
    def __init__(self, folder: RunFolder, config: Config, keep_lines: int) -> None:
        self.folder, self.config = folder, config
        self.json = JsonLinesLogger(keep_lines)
        self.opened: list[Logger] = []
        self.latest: dict[str, float] = {}

    def open(self, step: int) -> None:
        config, sweep = self.config, self.folder.sweep()
        run = LoggedRun(
            run_dir=self.folder.path.absolute(),
            name=self.folder.path.name if sweep else config.exp_name,
            id=self._tracker_id() if config.log.to else "",
            group=sweep.name if sweep else None,
            config=config.to_dict(),
            tags=list(map(str, config.tags)),
            step=step,
        )
        trackers = [GuardedLogger(name, make) for name, make in logger_makers(config)]
        loggers: list[Logger] = [self.json]
        if config.log.tensorboard:
            loggers.append(TensorBoardLogger())
        for logger in (*loggers, *trackers):  # The others read their history from the first.
            logger.open(run)
            self.opened.append(logger)
        for _, metrics in run.history():
            self.latest |= metrics

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        self.latest |= metrics
        for logger in self.opened:
            logger.write(step, metrics)

    def close(self, status: Status) -> None:
        while self.opened:
            self.opened.pop().close(status)

    def _tracker_id(self) -> str:
        file = self.folder.path / "tracker_id"
        if not file.exists():
            files.write_text(file, f"{uuid.uuid4().hex}\n")
        # It goes into queries and paths, and the folder may be someone else's.
        return re.sub(r"[^0-9a-zA-Z]", "", file.read_text(errors="ignore"))
