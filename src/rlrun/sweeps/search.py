"""A search with Optuna: each trial is a small sweep over the seeds, scored by its mean return.

search.json and the runs' results are the whole study. Optuna's view of it is rebuilt for every
trial, with a seed that depends on the trial's number, so a resumed search proposes the same trials.
"""

import functools
import logging
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import optuna
from optuna import distributions
from optuna.trial import TrialState

from rlrun.assembly import trust
from rlrun.config import overrides, presets, stored, yaml_files
from rlrun.config.compose import compose
from rlrun.config.layers import Sources
from rlrun.config.overrides import Job, Override, as_text
from rlrun.config.request import Request
from rlrun.config.validate import fields_of
from rlrun.core import limits
from rlrun.core.errors import UsageError
from rlrun.core.streams import Stream
from rlrun.runs import files, migrations, ownership
from rlrun.runs.folder import SEARCH_FILE, SWEEP_FILE, RunFolder, claimed, locked, trial_folder
from rlrun.runs.limits import is_clearly_broken
from rlrun.runs.result import Result
from rlrun.sweeps import checking, grid
from rlrun.sweeps.grid import Announce, SweepResult
from rlrun.sweeps.launch import Launch, launching
from rlrun.sweeps.launchers import LauncherChoice, SearchSettings, search_settings
from rlrun.sweeps.plan import SweepPlan
from rlrun.sweeps.storage import StoredStudy
from rlrun.training.progress import OnProgress
from rlrun.training.resuming import Consent

log = logging.getLogger(__name__)

Params = dict[str, int | float | str]
"""A number for each range, and for each choice the override that it stands for."""


class Study(msgspec.Struct):
    """The content of search.json."""

    format_version: int
    overrides: list[str]
    hydra: dict[str, Any]
    base: dict[str, Any]
    config_dirs: list[str]
    options: list[str]
    trials: list[Params] = []
    base_overrides: dict[str, Any] | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """`base`, as it would be written today."""
        return migrations.search_settings(self.base, self.format_version, Path(SEARCH_FILE))

    @property
    def choices(self) -> tuple[Any, ...]:
        """All that its configs are composed from."""
        return self.overrides, self.base, self.config_dirs, self.base_overrides


def search(request: Request, on_progress: OnProgress, announce: Announce) -> SweepResult:
    dirs = [str(folder.resolve()) for folder in request.sources.config_dirs]
    given = (list(request.texts), dict(request.hydra), dict(request.sources.base))
    study = Study(files.FORMAT_VERSION, *given, dirs, list(request.options))
    study.base_overrides = request.sources.base_overrides
    searcher = Searcher(study)
    extremes = searcher.extreme_jobs()
    with launching(searcher.choice, on_progress) as launch:
        first, *others = (run.settled for run in launch.plan(request, extremes).runs)
        # Settled once and stored, so that all trials are alike whenever they run.
        study.overrides += [
            as_text(key, value)
            for key, value in first.items()
            if key not in searcher.searched and all(each.get(key) == value for each in others)
        ]
        searcher = Searcher(study)
        extremes = searcher.extreme_jobs()
        if not compose(extremes[0], request.sources).eval.episodes:
            raise UsageError("A search scores its trials by evaluations, but eval.episodes is 0.")
        presets.announce_sweep(extremes, request.sources)
        ownership.remember(*study.choices)
        run_dir, name = grid.sweep_home(request, extremes[0], "search")
        searcher.open_storage(name)
        with claimed(run_dir, name) as folder:
            return searcher.run(folder, launch, announce)


def resume_search(
    folder: Path,
    texts: Sequence[str],
    on_progress: OnProgress,
    announce: Announce,
    consent: Consent,
) -> SweepResult:
    changes = Request.of(texts)
    if changes.overrides:
        raise UsageError(
            "A resumed search takes only hydra settings, such as hydra.sweeper.n_trials=50."
        )
    study = files.read_struct(folder / SEARCH_FILE, Study)
    runs = [run for number in range(len(study.trials)) for run in _runs(folder, number)]
    study.hydra = grid.launcher_settings(folder, runs, study.hydra, changes, consent)
    _check_trust(study, folder, runs, consent.trust)
    with locked(folder), launching(Searcher(study).choice, on_progress) as launch:
        launch.check_runs(runs, consent)
        is_earlier = study.format_version < files.FORMAT_VERSION
        searcher = Searcher(
            study, next(filter(launch.can_train, runs), None) if is_earlier else None
        )
        searcher.open_storage(folder.resolve().name)
        return searcher.run(folder, launch, announce)


def _check_trust(study: Study, folder: Path, runs: Sequence[RunFolder], trusted: bool) -> None:
    """A search composes new configs from what it stored, as if its reader had typed that."""
    if trusted:
        ownership.remember(*study.choices)
    if ownership.is_remembered(*study.choices):
        return
    limits.check_tree(folder / SEARCH_FILE, study.base)
    if study.config_dirs and not (runs and ownership.was_made_here(runs[0])):
        raise trust.refusal(f"{folder} reads configs from {study.config_dirs[0]}")
    values = [{o.key: value} for o in overrides.parse(study.overrides) for value in o.values]
    for config in (study.settings, study.base_overrides or {}, *values):
        trust.check(config, folder / SEARCH_FILE, runs[0] if runs else None, trust=False)


class Searcher:
    def __init__(self, study: Study, like: RunFolder | None = None) -> None:
        """New trials start from the config of `like`, where defaults may have changed since."""
        self.study, dirs = study, tuple(map(Path, study.config_dirs))
        parsed = Request.of(study.overrides, None, dirs).overrides
        sources = Sources(migrations.parts(study.settings, fields_of), dirs, study.base_overrides)
        if like:
            first = Request.of([], like.config_file, dirs).sources
            kept = stored.overrides_to_store({}, first)
            sources = first if kept is None else Sources(kept, dirs, kept)
        self.request = Request(parsed, study.hydra, sources, study.options, study.overrides)
        self.searched = {o.key: o for o in parsed if o.is_sweep and o.key != "seed"}
        if not self.searched or any(o.key == "seed" and o.interval for o in parsed):
            raise UsageError(
                "A search needs a range, such as learner.lr='tag(log,interval(1e-4,1e-2))', "
                "and takes its seeds as a list, such as seed=0,1,2."
            )
        self.seed_jobs = list(overrides.jobs([o for o in parsed if o.key not in self.searched]))
        self.space = {key: _distribution(override) for key, override in self.searched.items()}
        self.settings = search_settings(study.hydra, has_ranges=True) or SearchSettings()
        self.choice = LauncherChoice(study.hydra, dirs)
        self.stored: StoredStudy | None = None

    def open_storage(self, default_name: str) -> None:
        if self.settings.storage:
            self.stored = StoredStudy(self.settings, default_name, self.space)
            self.study.hydra["hydra.sweeper.study_name"] = self.stored.study.study_name
            checking.remember_settings(self.study.hydra)

    def extreme_jobs(self) -> list[Job]:
        """Jobs with both ends of each range and every choice, so that a mistake shows at once."""
        ends = {
            k: (o.interval.low, o.interval.high) if o.interval else o.values
            for k, o in self.searched.items()
        }
        positions = range(max(map(len, ends.values())))
        return [
            self.seed_jobs[0] | {k: v[min(position, len(v) - 1)] for k, v in ends.items()}
            for position in positions
        ]

    def run(self, folder: Path, launch: Launch, announce: Announce) -> SweepResult:
        trials, settings = self.study.trials, self.settings
        count = max(settings.n_trials, len(trials))
        self._save(folder)

        def results(number: int) -> list[Result]:
            return launch.results(_runs(folder, number))

        done = sum(r.status == "finished" for n in range(len(trials)) for r in results(n))
        announce(folder, count * len(self.seed_jobs) - done)
        scores: list[float | None] = []
        for first in range(0, count, settings.n_jobs):
            launch.stop.check()
            numbers = range(first, min(first + settings.n_jobs, count))
            for _ in numbers[len(trials) - first :]:
                trials.append(self._propose(scores))
            self._save(folder)
            plans = {trial_folder(folder, n): self._plan(folder, n, launch) for n in numbers}
            launch(folder, {path: plan for path, plan in plans.items() if plan})
            scores += [_score(results(number)) for number in numbers]
            for n in numbers:
                if self.stored:
                    self.stored.add(trial_folder(folder, n), trials[n], scores[n])
            best = self._write_best(folder, scores)
        return SweepResult(folder, [r for number in range(count) for r in results(number)], best)

    def _propose(self, scores: Sequence[float | None]) -> Params:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = Stream.SEARCH.host_seed(self.settings.seed, len(self.study.trials))
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if self.settings.sampler == "tpe":
            first = self.settings.n_startup_trials
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=first)
        study = optuna.create_study(direction=self.settings.direction, sampler=sampler)
        # A failed trial counts as the worst so far, which steers the search away from it.
        worst = min((s for s in scores if s is not None), key=self._merit, default=0.0)
        trial = functools.partial(optuna.trial.create_trial, distributions=self.space)
        for number, params in enumerate(self.study.trials):
            if number < len(scores):
                study.add_trial(
                    trial(params=params, value=worst if scores[number] is None else scores[number])
                )
            else:
                study.add_trial(trial(params=params, state=TrialState.RUNNING))
        return study.ask(self.space).params

    def _merit(self, score: float) -> float:
        return score if self.settings.direction == "maximize" else -score

    def _jobs(self, number: int) -> list[Job]:
        values = {}
        for key, value in self.study.trials[number].items():
            choices = {as_text(key, choice): choice for choice in self.searched[key].values}
            if isinstance(value, str) and value not in choices:
                raise UsageError(f"{SEARCH_FILE} is damaged: a trial has {value!r} for {key}.")
            values[key] = choices[value] if isinstance(value, str) else value
        return [job | values for job in self.seed_jobs]

    def _plan(self, folder: Path, number: int, launch: Launch) -> SweepPlan | None:
        path = trial_folder(folder, number)
        if (path / SWEEP_FILE).exists():
            return SweepPlan.read(path)
        try:
            plan = launch.plan(self.request, self._jobs(number), settles=False)
        except UsageError as error:
            log.warning(f"Trial {number} cannot run, and counts as failed. {error}")
            return None
        path.mkdir(exist_ok=True)
        plan.write(path)
        return plan

    def _write_best(self, folder: Path, scores: Sequence[float | None]) -> Path | None:
        scored = {number: score for number, score in enumerate(scores) if score is not None}
        if not scored:
            return None
        best = max(scored, key=lambda number: self._merit(scored[number]))
        config = compose(self._jobs(best)[0], self.request.sources).to_dict()
        text = yaml_files.dump({k: v for k, v in config.items() if k not in ("seed", "exp_name")})
        files.write_text(
            folder / "best.yaml", f"# Trial {best}, with a mean return of {scored[best]:g}.\n{text}"
        )
        return folder / "best.yaml"

    def _save(self, folder: Path) -> None:
        files.write_json(folder / SEARCH_FILE, msgspec.to_builtins(self.study))


def _distribution(override: Override) -> distributions.BaseDistribution:
    if (span := override.interval) is None:
        return distributions.CategoricalDistribution(
            [as_text(override.key, v) for v in override.values]
        )
    if span.integer:
        return distributions.IntDistribution(int(span.low), int(span.high), log=span.log)
    return distributions.FloatDistribution(span.low, span.high, log=span.log)


def _runs(folder: Path, number: int) -> list[RunFolder]:
    path = trial_folder(folder, number)
    return SweepPlan.read(path).run_folders(path) if (path / SWEEP_FILE).exists() else []


def _score(results: Sequence[Result]) -> float | None:
    """None if any run has failed, or has earned its return by breaking a limit."""
    sound = (r for r in results if not any(map(is_clearly_broken, r.limits.values())))
    returns = [r.eval_return for r in sound if r.status == "finished" and r.eval_return is not None]
    return statistics.fmean(returns) if returns and len(returns) == len(results) else None
