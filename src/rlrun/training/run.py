"""One run as the trainer sees it: how far it is, what is due, and its status."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from rlrun.actor import Deployed
from rlrun.assembly.build import Setup
from rlrun.assembly.checks import state_shapes
from rlrun.assembly.hooks import callback_makers
from rlrun.config.validate import eval_env
from rlrun.core.errors import RunError, user_code
from rlrun.core.escaping import escape
from rlrun.inference.matches import opponents_of
from rlrun.loops.reports import Reports, raise_fault
from rlrun.runs.checkpoint import Checkpoint, Counters, Header
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Status
from rlrun.training import evidence, intervals, metrics, zero_sum
from rlrun.training.callbacks import Callbacks, Run
from rlrun.training.checkpoints import Checkpointer, require_finite
from rlrun.training.health import Health
from rlrun.training.progress import OnProgress, Progress
from rlrun.training.run_log import RunLog


class TrainingRun:
    """Its counters go into each checkpoint, so a resumed run neither repeats nor skips anything."""

    deployed: Callable[[], Deployed]
    """Gives the present one. The trainer sets this."""

    def __init__(
        self,
        setup: Setup,
        folder: RunFolder,
        saved: Checkpoint | None,
        on_progress: OnProgress,
        callbacks: Sequence[Any] = (),
    ) -> None:
        self.setup, self.config, self.folder = setup, setup.config, folder
        self.saved, self.on_progress = saved, on_progress
        self.step = saved.header.step if saved else 0
        self.counters = saved.header.counters if saved else Counters()
        if self.step and self.counters.evidence.has_seen_reward is None:
            self.counters.evidence = evidence.of_unwatched_steps(self.counters)
        if saved and saved.header.config["train"]["steps"] != self.config.train.steps:
            self.counters.stopped = False
        self.checkpoints = Checkpointer(folder, self.step)
        if self.checkpoints.best_rank is None:
            self.counters.best_eval_return = None  # The best model is gone, so the next one is.
        self.chosen_model: Deployed | None = None
        self.average: Deployed | None = None
        if saved and self.counters.averaged:
            self.average = saved.fill({"average": state_shapes(setup.agent).deployed})["average"]
        self.earlier: Deployed | None = None
        """In a game, the weights at the latest evaluation before this step."""
        self.evaluated: Deployed | None = None
        for name in ("earlier", "evaluated"):
            if saved and any(each.startswith(f"{name}/") for each in saved.names):
                setattr(self, name, saved.fill({name: state_shapes(setup.agent).deployed})[name])
        spaces = setup.agent.spaces
        self.opponents = opponents_of(self.config, spaces) if spaces.players else {}
        self.result = folder.read_result()
        self.error: RunError | None = None
        self.dataset_sha256: str | None = None
        self.log = RunLog(folder, self.config, self.counters.log_lines)
        self.callbacks = Callbacks(callbacks, Run(self))
        self.on_warning: Callable[[str], None] = lambda message: None
        self.warned: set[str] = set()
        self.began = time.perf_counter() - self.result.wall_s
        self.last_logged = (self.step, self.result.train_s)

    def begin(self, device: str) -> None:
        self.result.device, self.result.error = device, None
        self.log.open(self.step)
        with user_code("Making a callback"):
            named = [make() for make in callback_makers(self.config)]
        self.callbacks.callbacks = [*named, *self.callbacks.callbacks]
        dataset = self.config.expert.data_path if self.config.train.offline else None
        self.dataset_sha256 = self.checkpoints.begin(self.header(), self.setup.agent, dataset)
        self.set_status("running")

    # What is due.

    @property
    def is_running(self) -> bool:
        return self.result.status == "running"

    @property
    def is_complete(self) -> bool:
        is_good = self.config.train.stops_at(self._score_now) and not self.counters.eval_excess
        return is_good or self.counters.stopped or self.step >= self.config.total_steps

    def log_is_due(self) -> bool:
        return self._is_due(self.config.log.every) and self.counters.logged_step < self.step

    def eval_is_due(self) -> bool:
        wanted = self.config.eval.episodes > 0 and self._is_due(self.config.eval.every)
        return wanted and self.counters.eval_step != self.step

    def random_play_is_due(self) -> bool:
        is_first = not self.counters.evidence.evaluations
        return self.config.eval.random_play and is_first and self.eval_is_due()

    def multipliers_are_due(self) -> bool:
        is_time = intervals.is_met(intervals.of_multipliers(self.config), self.step, self.config)
        is_first = bool(self.config.limits) and not self.counters.multipliers
        return (is_time or is_first) and self.counters.multipliers_step != self.step

    def average_is_due(self) -> bool:
        is_time = intervals.is_met(intervals.of_average(self.config), self.step, self.config)
        return is_time and self.counters.averaged_step < self.step

    def choice_is_due(self) -> bool:
        is_over = self.is_running and self.is_complete and not self.eval_is_due()
        return self.config.chooses and is_over and self.counters.evidence.chosen is None

    def estimate_is_due(self) -> bool:
        config = self.config
        is_wanted = (
            config.eval.from_logs and config.train.offline and eval_env(config).name == "none"
        )
        return is_wanted and self.is_complete and self.counters.evidence.estimate is None

    def save_is_due(self) -> bool:
        is_new = self.checkpoints.last_step < self.step
        is_over = self.is_complete or self.callbacks.error is not None
        return is_over or (self._is_due(self.config.checkpoint.every) and is_new)

    # What happened.

    def record_reports(self, reports: Reports, steps_each: int) -> None:
        self.counters.evidence.chosen = self.counters.evidence.estimate = None
        if (index := metrics.first_fault(reports)) is not None:
            self.step += (index + 1) * steps_each
            row = {name: column[index] for name, column in reports.items()}
            raise_fault(row, self.setup.agent.spaces, f"at step {self.step}")
        self.step += len(reports["loss"]) * steps_each
        metrics.accumulate(self.counters, reports)
        evidence.add_reports(self.counters.evidence, reports)

    def write_log(self) -> None:
        steps, seconds = self.step - self.last_logged[0], self.result.train_s - self.last_logged[1]
        self.last_logged = (self.step, self.result.train_s)
        speed = {"time/steps_per_s": round(steps / seconds if seconds else 0.0, 1)}
        row = metrics.train_metrics(self.counters, self.setup.agent, self.config, self.step)
        self.log.write(self.step, row | speed)
        evidence.add_log(self.counters.evidence, row)
        self.counters.sums, self.counters.logged_step = {}, self.step
        self.callbacks.notify("on_log")

    def save(self, snapshot: dict[str, Any], deployed: Deployed) -> None:
        require_finite(deployed, self.step)
        self.log.json.sync()
        if self.counters.evidence.chosen and self.chosen_model:
            self.checkpoints.save_model("chosen", self.header(), self.chosen_model)
        others = {"average": self.average, "earlier": self.earlier, "evaluated": self.evaluated}
        self.checkpoints.save_last(self.header(), deployed, snapshot | others)

    def checkpoint(self, snapshot: dict[str, Any], deployed: Deployed) -> None:
        """Save, and tell the callbacks."""
        self.save(snapshot, deployed)
        lines = self.log.json.lines
        self.callbacks.notify("on_checkpoint")
        # Resuming drops the lines that a checkpoint does not count.
        if self.log.json.lines > lines:
            self.save(snapshot, deployed)

    # The status.

    def check_health(self) -> None:
        """Each warning is given once while it trains. Those at its end are the caller's to show."""
        found = self.counters.evidence
        health = Health(self.config, self.setup.agent, found, self.step, self.is_complete)
        self.result.warnings = health.warnings()
        self.result.random_return = found.random.mean if found.random else None
        self.result.sides = zero_sum.sides(found)
        if found.random:
            self.log.latest["random_return"] = found.random.mean
        for warning in self.result.warnings:
            if not self.is_complete and warning["code"] not in self.warned:
                self.warned.add(warning["code"])
                self.on_warning(f"Warning at step {self.step:,}: {warning['message']}")

    def fail(self, error: RunError) -> None:
        self.error, self.result.error = error, self.config.without_secrets(str(error))
        try:
            self.set_status("failed")
        except OSError:
            self.report_progress()  # A full disk must not hide the error.

    def set_status(self, status: Status) -> None:
        result, best = self.result, self.checkpoints.best_rank
        result.status, result.steps, result.updates = status, self.step, self.counters.updates
        result.eval_return, result.saved_steps = self._score_now, self.checkpoints.last_step
        result.best_eval_return = self.counters.best_eval_return if best is None else best.score
        chosen = self.counters.evidence.chosen if status == "finished" else None
        if chosen:
            result.chosen, result.eval_return = chosen.name, chosen.returns.mean
        else:
            result.chosen = "last" if status == "finished" else None
        result.last_eval_return = chosen.last_return if chosen else self._score_now
        result.eval_metrics, result.limits = (chosen.metrics, chosen.limits) if chosen else ({}, {})
        result.estimate = self.counters.evidence.estimate if status == "finished" else None
        if result.estimate:
            result.eval_return = result.last_eval_return = result.estimate.mean
        result.opponents = chosen.opponents if chosen else {}
        result.env_restarts = self.counters.env_restarts
        result.total_steps, result.stopped = self.config.total_steps, self.counters.stopped
        result.wall_s = time.perf_counter() - self.began
        self.folder.write_result(result)
        self.report_progress()

    def report_progress(self) -> None:
        status, total, latest = self.result.status, self.config.total_steps, dict(self.log.latest)
        self.on_progress(Progress(self.folder.path, status, self.step, total, latest))

    @property
    def _score_now(self) -> float | None:
        return self.counters.eval_return if self.counters.eval_step == self.step else None

    def _is_due(self, interval: int) -> bool:
        return self.is_complete or intervals.is_met(interval, self.step, self.config)

    def header(self) -> Header:
        counters = msgspec.structs.replace(self.counters, log_lines=self.log.json.lines)
        config = escape(self.config.to_dict())
        return Header(self.step, config, self.setup.agent.spaces, counters, self.dataset_sha256)
