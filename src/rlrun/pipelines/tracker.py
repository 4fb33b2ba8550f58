"""The books of one run: what is due when, its log, its checkpoints and its result."""

import logging
import time
from typing import Any

import jax
import msgspec
import numpy as np

from rlrun.agent import Actor, Agent
from rlrun.config.build import Setup
from rlrun.core.clock import Step
from rlrun.core.errors import RunError
from rlrun.loops.evaluation import Tally
from rlrun.loops.reports import FAULTS, Reports, raise_fault
from rlrun.pipelines.progress import Progress, Watcher
from rlrun.runs import checkpoint
from rlrun.runs.checkpoint import Checkpoint, Header, Ledger
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import MetricsLog
from rlrun.runs.result import Status

log = logging.getLogger(__name__)

_schedules = jax.jit(Agent.schedules)

PER_EPISODE = ("return", "length")


class Tracker:
    """Each duty is recorded in the ledger, so a resumed run neither repeats nor skips one."""

    def __init__(
        self, setup: Setup, folder: RunFolder, saved: Checkpoint | None, watcher: Watcher
    ) -> None:
        self.setup, self.config, self.folder = setup, setup.config, folder
        self.saved, self.watcher = saved, watcher
        self.step = saved.header.step if saved else 0
        self.ledger = saved.header.ledger if saved else Ledger()
        self.saved_step = self.step
        self.result = folder.read_result()
        self.error: RunError | None = None
        self.latest: dict[str, float] = {}
        self.began = time.perf_counter() - self.result.wall_s
        self.speed_mark = (self.step, self.result.train_s)
        # The best model may be newer than the last checkpoint, and a worse one must not replace it.
        best = folder.checkpoint("best")
        self.best_on_disk = (
            Checkpoint(best).header.ledger.best_eval_return if best.exists() else None
        )

    def begin(self, device: str) -> None:
        self.result.device, self.result.error = device, None
        self.folder.checkpoint("last").parent.mkdir(exist_ok=True)
        self.log = MetricsLog(
            self.folder.metrics_file, self.ledger.log_lines, self.config.log.tensorboard
        )
        expert = getattr(self.setup.agent.buffer, "expert", None)
        if expert is not None and not self.folder.expert_file.exists():
            checkpoint.save(self.folder.expert_file, self._header(), expert)
        self.set_status("running")

    @property
    def is_running(self) -> bool:
        return self.result.status == "running"

    @property
    def is_complete(self) -> bool:
        goal, ledger = self.config.train.stop_return, self.ledger
        evaluated = ledger.eval_return if ledger.eval_step == self.step else None
        reached = goal is not None and evaluated is not None and evaluated >= goal
        return reached or self.step >= self.config.total_steps

    def next_duty(self) -> int:
        config = self.config
        settled = self.step - self.step % config.iteration_steps
        periods = filter(None, (config.log.every, config.eval.every, config.checkpoint.every))
        return config.round_up(
            min([config.total_steps, *((settled // p + 1) * p for p in periods)])
        )

    def log_is_due(self) -> bool:
        return self._is_due(self.config.log.every) and self.ledger.logged_step < self.step

    def eval_is_due(self) -> bool:
        return self._is_due(self.config.eval.every) and self.ledger.eval_step != self.step

    def save_is_due(self) -> bool:
        return self.is_complete or (
            self._is_due(self.config.checkpoint.every) and self.saved_step < self.step
        )

    def absorb(self, reports: Reports, steps_per_row: int, seconds: float) -> None:
        columns = reports.columns()
        self.result.train_s += seconds
        faulty = np.any(
            [*(columns[name] for name in FAULTS), ~np.isfinite(columns["loss"])], axis=0
        )
        if faulty.any():
            first = int(faulty.argmax())
            self.step += (first + 1) * steps_per_row
            row = {name: column[first] for name, column in columns.items()}
            raise_fault(row, self.setup.agent.spaces.action_dims, f"at step {self.step}")
        self.step += len(faulty) * steps_per_row
        self.ledger.updates += int(columns["updates"].sum(dtype=float))
        self.ledger.episodes += int(columns["episodes"].sum(dtype=float))
        for name in sorted(columns.keys() - FAULTS):
            # In order, so that the rounding does not depend on where the loop paused.
            running = np.cumsum(np.concatenate([[self.ledger.sums.get(name, 0.0)], columns[name]]))
            self.ledger.sums[name] = float(running[-1])

    def write_log(self) -> None:
        sums, row = dict(self.ledger.sums), {}
        episodes, updates = sums.pop("episodes"), sums.pop("updates")
        for name, total in sorted(sums.items()):
            if count := episodes if name in PER_EPISODE else updates:
                row[f"train/{name}"] = total / count
        for name, value in _schedules(self.setup.agent, Step.at(self.step)).items():
            row[f"train/{name}"] = float(str(np.float32(value)))  # 0.05, not 0.05000000074505806.
        row |= {"train/episodes": self.ledger.episodes, "train/updates": self.ledger.updates}
        steps, seconds = self.step - self.speed_mark[0], self.result.train_s - self.speed_mark[1]
        self.speed_mark = (self.step, self.result.train_s)
        self._append(row | {"time/steps_per_s": round(steps / seconds if seconds else 0.0, 1)})
        self.ledger.sums, self.ledger.logged_step = {}, self.step

    def record_evaluation(self, tally: Tally, actor: Actor) -> None:
        self._require_finite(actor)
        raise_fault(
            tally.faults,
            self.setup.agent.spaces.action_dims,
            f"in the evaluation at step {self.step}",
        )
        ledger, score = self.ledger, float(np.mean(tally.returns, dtype=float))
        if (cut := int(tally.running.sum())) and not self.latest.get("eval/cut"):
            log.warning(cut_notice(cut, self.config.eval.max_steps))
        spread, length = float(np.std(tally.returns, dtype=float)), float(np.mean(tally.lengths))
        self._append(
            {"eval/return": score, "eval/std": spread, "eval/length": length, "eval/cut": cut}
        )
        ledger.eval_step, ledger.eval_return = self.step, score
        # Of equal scores the later wins, since it has trained for longer.
        if ledger.best_eval_return is None or score >= ledger.best_eval_return:
            ledger.best_eval_return = score
            if self.best_on_disk is None or score >= self.best_on_disk:
                checkpoint.save(self.folder.checkpoint("best"), self._header(), {"actor": actor})
                self.best_on_disk = score

    def save(self, snapshot: dict[str, Any], actor: Actor) -> None:
        self._require_finite(actor)
        self.log.sync()
        checkpoint.save(
            self.folder.checkpoint("last"), self._header(), {"actor": actor, **snapshot}
        )
        self.saved_step = self.step

    def fail(self, error: RunError) -> None:
        self.error, self.result.error = error, str(error)
        try:
            self.set_status("failed")
        except OSError:
            self.report()  # A full disk must not hide the error.

    def set_status(self, status: Status) -> None:
        result, ledger = self.result, self.ledger
        result.status, result.steps, result.updates = status, self.step, ledger.updates
        result.eval_return = ledger.eval_return if ledger.eval_step == self.step else None
        result.best_eval_return = (
            ledger.best_eval_return if self.best_on_disk is None else self.best_on_disk
        )
        result.wall_s = time.perf_counter() - self.began
        self.folder.write_result(result)
        self.report()

    def report(self) -> None:
        total = self.config.total_steps
        self.watcher(
            Progress(self.folder.path, self.result.status, self.step, total, dict(self.latest))
        )

    def _is_due(self, period: int) -> bool:
        stride = self.config.iteration_steps
        on_boundary = self.step > 0 and self.step % stride == 0
        return self.is_complete or (on_boundary and period > 0 and self.step % period < stride)

    def _append(self, row: dict[str, float]) -> None:
        self.latest |= row
        self.log.append({"step": self.step, **row})

    def _header(self) -> Header:
        ledger = msgspec.structs.replace(self.ledger, log_lines=self.log.lines)
        return Header(self.step, self.config.to_dict(), self.setup.agent.spaces, ledger)

    def _require_finite(self, actor: Actor) -> None:
        if not all(np.isfinite(np.asarray(leaf)).all() for leaf in jax.tree.leaves(actor)):
            raise RunError(
                f"The loss's gradient made the parameters NaN or infinite by step {self.step}. "
                "A lower learner.lr may help."
            )


def cut_notice(episodes: int, max_steps: int) -> str:
    return (
        f"{episodes} of the evaluation's episodes did not end, and were "
        f"cut at eval.max_steps={max_steps}."
    )
