"""The settings that are searched, and the order in which they are tried."""

import math
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from rlrun.config.compose import compose
from rlrun.config.overrides import Job, as_text
from rlrun.config.schema import Config
from rlrun.core import nested
from rlrun.core.streams import Stream
from rlrun.training.auto import given_keys
from rlrun.training.horizon import GAMMA, LONGEST_HORIZON, SHARES_OF_STEPS, for_horizon
from rlrun.tuning.record import Candidate, Trial, Tuning

HORIZON = "horizon"
"""1 / (1 − γ). It stands for γ and the settings that go with it."""

SHORT_HORIZON = 10

RANGES: dict[str, FloatDistribution | IntDistribution] = {
    HORIZON: FloatDistribution(4, 5000, log=True),
    "learner.lr": FloatDistribution(3e-5, 3e-3, log=True),
    "learner.n_step": IntDistribution(1, 20, log=True),
    "learner.gae_lambda": FloatDistribution(0.7, 0.99),
    "learner.entropy_coef": FloatDistribution(1e-4, 3e-2, log=True),
    "learner.target_entropy": FloatDistribution(-4, -0.5),
}
"""A recipe searches those that it has, unless the user has set them."""


class Space:
    def __init__(self, tuning: Tuning) -> None:
        self.tuning, self.request = tuning, tuning.request([])
        self.given = given_keys(self.request.job(), self.request.sources)
        config = self._config(tuning.recipes[0].settings)
        self.seed, self.has_limits = config.seed, bool(config.limits)
        self.known_params: dict[Candidate, dict[str, float]] = {}

    def overrides(self, trial: Trial) -> list[str]:
        """What a trial adds to the user's."""
        recipe, params = self.tuning.recipes[trial.candidate.recipe], dict(trial.candidate.params)
        assert recipe.steps
        settings, chosen = recipe.settings, dict[str, Any]()
        if HORIZON in params:  # In place of what the env's own horizon has raised.
            kept = {key: settings[key] for key in ("algo", GAMMA)}
            plain = self._config(kept | {"train.steps": recipe.steps})
            raised = {*for_horizon(LONGEST_HORIZON, plain), *SHARES_OF_STEPS} - self.given.keys()
            settings = {key: value for key, value in settings.items() if key not in raised}
            chosen = for_horizon(params.pop(HORIZON), plain)
        for key in filter(params.__contains__, RANGES):
            chosen[key] = RANGES[key].to_external_repr(params[key])
        chosen |= {
            "train.steps": recipe.steps,
            "eval.every": max(recipe.steps // 4, 1),
            "eval.episodes": recipe.episodes,
            "eval.choice_episodes": 3 * recipe.episodes,
        }
        job = settings | {key: x for key, x in chosen.items() if key not in self.given}
        job["seed"] = (self.seed + trial.repeat) % 2**32
        return [as_text(key, value) for key, value in job.items()]

    def next_candidate(self) -> Candidate | None:
        """Each recipe as it is, then with another horizon, and then what Optuna proposes."""
        ready = [number for number, recipe in enumerate(self.tuning.recipes) if recipe.steps]
        tried = [trial.candidate for trial in self.tuning.search]
        first = [Candidate(number) for number in ready]
        first += [each for number in ready for each in self._other_horizons(number)]
        if untried := [candidate for candidate in first if candidate not in tried]:
            return untried[0]
        proposals = (self._proposal(ready, attempt) for attempt in range(10 if ready else 0))
        return next((candidate for candidate in proposals if candidate not in tried), None)

    def _other_horizons(self, recipe: int) -> list[Candidate]:
        if (own := self._own_params(recipe).get(HORIZON)) is None:
            return []
        others = (LONGEST_HORIZON, SHORT_HORIZON) if own < LONGEST_HORIZON / 2 else (300,)
        return [Candidate(recipe, ((HORIZON, each),)) for each in others]

    def _proposal(self, ready: list[int], attempt: int) -> Candidate:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = Stream.SEARCH.host_seed(self.seed, len(self.tuning.trials), attempt)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=2)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        recipes: dict[str, BaseDistribution] = {"recipe": CategoricalDistribution(ready)}
        # TPE goes by the order alone, in which a pruned or a failed trial comes last.
        order = sorted(trial.rank for trial in self.tuning.search)
        for trial in self.tuning.search:
            recipe, is_over = trial.candidate.recipe, trial.status != "running"
            params = self._all_params(trial.candidate)
            study.add_trial(
                optuna.trial.create_trial(
                    state=TrialState.COMPLETE if is_over else TrialState.RUNNING,
                    value=order.index(trial.rank) if is_over else None,
                    params={"recipe": recipe} | {f"{recipe}/{k}": x for k, x in params.items()},
                    distributions=recipes | self._ranges(recipe),
                )
            )
        recipe = study.ask(recipes).params["recipe"]
        proposed = study.ask(self._ranges(recipe)).params.items()
        return Candidate(recipe, tuple((k.split("/")[1], float(f"{x:.2g}")) for k, x in proposed))

    def _ranges(self, recipe: int) -> dict[str, BaseDistribution]:
        return {f"{recipe}/{key}": RANGES[key] for key in self._own_params(recipe)}

    def _all_params(self, candidate: Candidate) -> dict[str, float]:
        """Those that it trains with, each within its range."""
        if candidate not in self.known_params:
            request = self.tuning.request(self.overrides(Trial(candidate)))
            self.known_params[candidate] = self._params_of(request.config())
        return self.known_params[candidate]

    def _own_params(self, recipe: int) -> dict[str, float]:
        return self._all_params(Candidate(recipe))

    def _params_of(self, config: Config) -> dict[str, float]:
        values = {k: x for k, x in nested.flatten(config.to_dict()).items() if k not in self.given}
        if GAMMA in values:
            values[HORIZON] = 1 / (1 - values[GAMMA]) if values[GAMMA] < 1 else math.inf
        found = {key: (values[key], span) for key, span in RANGES.items() if key in values}
        return {key: min(max(x, span.low), span.high) for key, (x, span) in found.items()}

    def _config(self, settings: Job) -> Config:
        return compose(self.request.job() | settings, self.request.sources)
