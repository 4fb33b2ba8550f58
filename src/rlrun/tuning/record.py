"""tune.json: what has been tried, how it scored, and so which settings lead."""

import math
import statistics
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from rlrun.config.layers import Sources
from rlrun.config.request import Request
from rlrun.core import confidence
from rlrun.core.confidence import Interval
from rlrun.runs.folder import trial_folder

FINALISTS = 2
"""Besides the defaults."""


class Recipe(msgspec.Struct):
    """An algorithm, as `rlrun train` would set it up for the env."""

    settings: dict[str, Any]
    step_s: float
    """Of the env alone."""
    steps: int | None = None
    """Of each trial. None until it has been timed, and 0 if that failed."""
    episodes: int = 0
    """Of each evaluation."""


class Candidate(msgspec.Struct, frozen=True):
    recipe: Annotated[int, msgspec.Meta(ge=0)] = 0
    params: tuple[tuple[str, float], ...] = ()
    """What differs from the recipe's own settings."""


DEFAULTS = Candidate()


class Trial(msgspec.Struct):
    """One run. Those of the search have the first seed, and those that confirm it the next ones."""

    candidate: Candidate
    repeat: int = 0
    status: Literal["running", "finished", "pruned", "failed", "cut"] = "running"
    score: float | None = None
    keeps_limits: bool = True
    halfway: float | None = None
    """Its evaluation's return after half of its steps."""
    seconds: float = 0.0
    error: str | None = None

    @property
    def rank(self) -> tuple[bool, float]:
        return (False, -math.inf) if self.score is None else (self.keeps_limits, self.score)


class Verdict(NamedTuple):
    """The scores of the winner and of the defaults on the seeds that the search did not use."""

    winner: list[float]
    defaults: list[float]

    @property
    def gain(self) -> float:
        return statistics.fmean(self.winner) - statistics.fmean(self.defaults)

    @property
    def interval(self) -> Interval | None:
        """Of the gain, over seeds. None unless both have two."""
        if min(len(self.winner), len(self.defaults)) < 2:
            return None
        error = math.hypot(*map(confidence.standard_error, self))
        return confidence.around(self.gain, error, len(self.winner) + len(self.defaults) - 1)


class Tuning(msgspec.Struct):
    format_version: int
    overrides: list[str]
    base: dict[str, Any]
    base_overrides: dict[str, Any] | None
    config_dirs: list[str]
    options: list[str]
    budget_s: Annotated[float, msgspec.Meta(gt=0)]
    spent_s: float = 0.0
    workers: Annotated[int, msgspec.Meta(ge=1, le=1024)] = 1
    recipes: list[Recipe] = []
    """The first is the one that `rlrun train` would take."""
    trials: list[Trial] = []
    best: int | None = None
    """The trial that is handed over, once the budget is spent."""

    def __post_init__(self) -> None:
        if any(trial.candidate.recipe >= len(self.recipes) for trial in self.trials):
            raise ValueError("a trial names a recipe that is not there")
        if self.best is not None and self.best not in range(len(self.trials)):
            raise ValueError("the best trial is not there")

    @property
    def choices(self) -> tuple[Any, ...]:
        """All that can name code."""
        settings = [recipe.settings for recipe in self.recipes]
        return self.overrides, self.base, self.config_dirs, self.base_overrides, settings

    def request(self, more: list[str]) -> Request:
        """What the user gave, with `more` overrides."""
        dirs, texts = tuple(map(Path, self.config_dirs)), [*self.overrides, *more]
        sources = Sources(self.base, dirs, self.base_overrides)
        return Request(Request.of(texts, None, dirs).overrides, {}, sources, self.options, texts)

    def folder_of(self, home: Path, number: int) -> Path:
        return home / "best" if number == self.best else trial_folder(home, number)

    @property
    def search(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.repeat]

    def repeats(self, candidate: Candidate) -> list[Trial]:
        return [trial for trial in self.trials if trial.repeat and trial.candidate == candidate]

    def leaders(self) -> list[Candidate]:
        """Those that the search has scored, the best first."""
        scored = [trial for trial in self.search if trial.score is not None]
        return [trial.candidate for trial in sorted(scored, key=lambda t: t.rank, reverse=True)]

    def finalists(self) -> list[Candidate]:
        return list(dict.fromkeys([*self.leaders()[:FINALISTS], DEFAULTS]))

    def winner(self) -> Candidate | None:
        """By the fresh seeds, since the search's best score owes something to luck."""

        def ranks(candidate: Candidate) -> list[tuple[bool, float]]:
            return [t.rank for t in self.repeats(candidate) if t.status in ("finished", "failed")]

        def mean_rank(candidate: Candidate) -> list[float]:
            return [statistics.fmean(column) for column in zip(*ranks(candidate), strict=True)]

        leaders = self.leaders()
        if not (leaders and ranks(leaders[0])):  # Nothing speaks against the search's order.
            return next(iter(leaders), None)
        in_order = sorted(leaders, key=lambda candidate: candidate != DEFAULTS)  # They win a tie.
        return max(filter(ranks, in_order), key=mean_rank)

    def best_run_of(self, candidate: Candidate) -> int:
        own = [number for number, trial in enumerate(self.trials) if trial.candidate == candidate]
        return max(own, key=lambda number: self.trials[number].rank)

    def verdict(self, winner: Candidate) -> Verdict:
        scores = ([t.score for t in self.repeats(each)] for each in (winner, DEFAULTS))
        return Verdict(*([score for score in each if score is not None] for each in scores))
