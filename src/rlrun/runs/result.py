"""A run's status and results."""

import dataclasses
from pathlib import Path
from typing import Literal, TypedDict

from rlrun.runs.limits import LimitResult

Status = Literal["running", "finished", "interrupted", "failed"]


class RunWarning(TypedDict):
    code: str
    message: str


class Side(TypedDict):
    """An agent's mean return among others that play at random: as trained, and at random itself."""

    against_random: float
    random_return: float


class Match(TypedDict):
    """Games against one opponent, from every seat: their shares by result, and the mean return."""

    wins: float
    draws: float
    losses: float
    mean: float
    interval: tuple[float, float] | None


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A policy's return as logs show it, and the fields of `rlrun eval --data --json`.

    Attributes:
        supported: Whether the logs can tell.
        reason: If not, why.
        mean: The mean undiscounted return, or None.
        interval: Its 95% confidence interval over the logged episodes, or None.
        horizon: The most steps of an episode that the return counts.
        episodes: The logged episodes that were used.
        logged_return: Their own mean return.
    """

    supported: bool
    reason: str | None = None
    mean: float | None = None
    interval: tuple[float, float] | None = None
    horizon: int | None = None
    episodes: int = 0
    logged_return: float | None = None


@dataclasses.dataclass
class Result:
    """A run's folder, and the fields of its `result.json`.

    Attributes:
        run_dir: The run's folder.
        status: `running`, `finished`, `interrupted` or `failed`.
        error: The error message of a failed run.
        steps: The env steps taken, summed over all envs.
        updates: The gradient steps taken.
        eval_return: The chosen model's mean return, on episodes that had no part in choosing it.
            Until the run ends, that of an evaluation at `steps`, or None if there was none.
        best_eval_return: The highest mean return of any evaluation. With `sides`, the highest mean
            of their `against_random`.
        compile_s: The seconds spent setting up and compiling the training loop.
        train_s: The seconds spent in the training loop.
        wall_s: The seconds in all, with evaluating and saving.
        device: What it trained on, such as `cpu`.
        saved_steps: The steps in its last checkpoint.
        random_return: The mean return of random legal actions in the evaluation's env.
        warnings: The ways in which it fails to learn, each with a `code` and a `message`.
        total_steps: The steps that it is set to train for.
        stopped: Whether a callback ended it.
        sides: For a team whose returns cancel out, each agent's `against_random` and
            `random_return`.
        chosen: Which model a finished run hands over: `last`, `best` or `average`.
        last_eval_return: The last weights' mean return, on the same episodes as `eval_return`.
        eval_metrics: The chosen model's `eval/` metrics on those episodes.
        limits: For each key in `limits`, how the chosen model stands to it on those episodes.
        estimate: For an offline run with no env, what its logs show. `eval_return` is its mean.
        env_restarts: How often a worker of the training envs was replaced.
        opponents: In a turn-based game, the chosen model's `wins`, `draws`, `losses`, `mean` and
            `interval` against each. `eval_return` is that against random play.
    """

    run_dir: Path
    status: Status = "running"
    error: str | None = None
    steps: int = 0
    updates: int = 0
    eval_return: float | None = None
    best_eval_return: float | None = None
    compile_s: float = 0.0
    train_s: float = 0.0
    wall_s: float = 0.0
    device: str | None = None
    saved_steps: int = 0
    random_return: float | None = None
    warnings: list[RunWarning] = dataclasses.field(default_factory=list)
    total_steps: int = 0
    stopped: bool = False
    sides: dict[str, Side] = dataclasses.field(default_factory=dict)
    chosen: str | None = None
    last_eval_return: float | None = None
    eval_metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    limits: dict[str, LimitResult] = dataclasses.field(default_factory=dict)
    estimate: Estimate | None = None
    env_restarts: int = 0
    opponents: dict[str, Match] = dataclasses.field(default_factory=dict)
