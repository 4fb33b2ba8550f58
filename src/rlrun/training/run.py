"""One run as the trainer sees it: how far it is, what is due, and its status."""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec

from rlrun.agent import Actor
from rlrun.config.build import Setup
from rlrun.core.errors import RunError
from rlrun.inference.evaluation import cut_notice
from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.reports import Reports, raise_fault
from rlrun.runs.checkpoint import Checkpoint, Counters, Header
from rlrun.runs.folder import RunFolder
from rlrun.runs.loggers import JsonLinesLogger, Logger, TensorBoardLogger
from rlrun.runs.result import Status
from rlrun.training import evidence, intervals, metrics
from rlrun.training.checkpoints import Checkpointer, require_finite
from rlrun.training.health import Health
from rlrun.training.progress import OnProgress, Progress

log = logging.getLogger(__name__)


class TrainingRun:
    """Its counters go into each checkpoint, so a resumed run neither repeats nor skips anything."""

    def __init__(
        self, setup: Setup, folder: RunFolder, saved: Checkpoint | None, on_progress: OnProgress
    ) -> None:
        self.setup, self.config, self.folder = setup, setup.config, folder
        self.saved, self.on_progress = saved, on_progress
        self.step = saved.header.step if saved else 0
        self.counters = saved.header.counters if saved else Counters()
        if self.step and self.counters.evidence.has_seen_reward is None:
            self.counters.evidence = evidence.of_unwatched_steps(self.counters)
        self.checkpoints = Checkpointer(folder, self.step)
        if self.checkpoints.best_return is None:
            self.counters.best_eval_return = None  # The best model is gone, so the next one is.
        self.result = folder.read_result()
        self.error: RunError | None = None
        self.latest: dict[str, float] = {}
        self.on_warning: Callable[[str], None] = lambda message: None
        self.warned: set[str] = set()
        self.began = time.perf_counter() - self.result.wall_s
        self.last_logged = (self.step, self.result.train_s)

    def begin(self, device: str) -> None:
        self.result.device, self.result.error = device, None
        self.json_log = JsonLinesLogger(self.folder.metrics_file, self.counters.log_lines)
        self.loggers: list[Logger] = [self.json_log]
        if self.config.log.tensorboard:
            board = self.folder.path / "tensorboard"
            self.loggers.append(TensorBoardLogger(board, self.step, self.json_log))
        self.checkpoints.begin(self._header(), self.setup.agent)
        self.set_status("running")

    # What is due.

    @property
    def is_running(self) -> bool:
        return self.result.status == "running"

    @property
    def is_complete(self) -> bool:
        return self.config.train.stops_at(self._score_now) or self.step >= self.config.total_steps

    def log_is_due(self) -> bool:
        return self._is_due(self.config.log.every) and self.counters.logged_step < self.step

    def eval_is_due(self) -> bool:
        wanted = self.config.eval.episodes > 0 and self._is_due(self.config.eval.every)
        return wanted and self.counters.eval_step != self.step

    def random_play_is_due(self) -> bool:
        is_first = not self.counters.evidence.evaluations
        return self.config.eval.random_play and is_first and self.eval_is_due()

    def save_is_due(self) -> bool:
        is_new = self.checkpoints.last_step < self.step
        return self.is_complete or (self._is_due(self.config.checkpoint.every) and is_new)

    # What happened.

    def record_reports(self, reports: Reports, steps_each: int, seconds: float) -> None:
        self.result.train_s += seconds
        if (index := metrics.first_fault(reports)) is not None:
            self.step += (index + 1) * steps_each
            row = {name: column[index] for name, column in reports.items()}
            raise_fault(row, self.setup.agent.spaces.action_dims, f"at step {self.step}")
        self.step += len(reports["loss"]) * steps_each
        metrics.accumulate(self.counters, reports)
        evidence.add_reports(self.counters.evidence, reports)

    def write_log(self) -> None:
        steps, seconds = self.step - self.last_logged[0], self.result.train_s - self.last_logged[1]
        self.last_logged = (self.step, self.result.train_s)
        speed = {"time/steps_per_s": round(steps / seconds if seconds else 0.0, 1)}
        row = metrics.train_metrics(self.counters, self.setup.agent, self.step)
        self._log(row | speed)
        evidence.add_log(self.counters.evidence, row)
        self.counters.sums, self.counters.logged_step = {}, self.step

    def record_evaluation(self, stats: EpisodeStats, actor: Actor) -> None:
        require_finite(actor, self.step)
        when = f"in the evaluation at step {self.step}"
        raise_fault(stats.faults, self.setup.agent.spaces.action_dims, when)
        found, counters = metrics.eval_metrics(stats), self.counters
        if found["eval/cut"] and not self.latest.get("eval/cut"):
            log.warning(cut_notice(int(found["eval/cut"]), self.config.eval.max_steps))
        self._log(found)
        evidence.add_evaluation(counters.evidence, stats)
        counters.eval_step, counters.eval_return = self.step, (score := found["eval/return"])
        # Of equal scores the later wins, since it has trained for longer.
        if counters.best_eval_return is None or score >= counters.best_eval_return:
            counters.best_eval_return = score
            self.checkpoints.save_if_best(self._header(), actor, score)

    def save(self, snapshot: dict[str, Any], actor: Actor) -> None:
        require_finite(actor, self.step)
        self.json_log.sync()
        self.checkpoints.save_last(self._header(), actor, snapshot)

    # The status.

    def check_health(self) -> None:
        """Each warning is given once while it trains. Those at its end are the caller's to show."""
        found = self.counters.evidence
        health = Health(self.config, self.setup.agent, found, self.step, self.is_complete)
        self.result.warnings = health.warnings()
        self.result.random_return = found.random.mean if found.random else None
        if found.random:
            self.latest["random_return"] = found.random.mean
        for warning in self.result.warnings:
            if not self.is_complete and warning["code"] not in self.warned:
                self.warned.add(warning["code"])
                self.on_warning(f"Warning at step {self.step:,}: {warning['message']}")

    def fail(self, error: RunError) -> None:
        self.error, self.result.error = error, str(error)
        try:
            self.set_status("failed")
        except OSError:
            self.report_progress()  # A full disk must not hide the error.

    def set_status(self, status: Status) -> None:
        result, best = self.result, self.checkpoints.best_return
        result.status, result.steps, result.updates = status, self.step, self.counters.updates
        result.eval_return, result.saved_steps = self._score_now, self.checkpoints.last_step
        result.best_eval_return = self.counters.best_eval_return if best is None else best
        result.wall_s = time.perf_counter() - self.began
        self.folder.write_result(result)
        self.report_progress()

    def report_progress(self) -> None:
        status, total = self.result.status, self.config.total_steps
        self.on_progress(Progress(self.folder.path, status, self.step, total, dict(self.latest)))

    @property
    def _score_now(self) -> float | None:
        return self.counters.eval_return if self.counters.eval_step == self.step else None

    def _is_due(self, interval: int) -> bool:
        return self.is_complete or intervals.is_met(interval, self.step, self.config)

    def _log(self, row: dict[str, float]) -> None:
        self.latest |= row
        for logger in self.loggers:
            logger.write(self.step, row)

    def _header(self) -> Header:
        counters = msgspec.structs.replace(self.counters, log_lines=self.json_log.lines)
        return Header(self.step, self.config.to_dict(), self.setup.agent.spaces, counters)
