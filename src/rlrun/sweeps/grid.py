"""`rlrun train --multirun`: every combination of the overrides, and resuming that."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rlrun.config import overrides, presets, yaml_files
from rlrun.config.compose import compose
from rlrun.config.request import Request
from rlrun.core.errors import UsageError
from rlrun.runs import files
from rlrun.runs.folder import RunFolder, claimed, locked
from rlrun.runs.result import Result
from rlrun.sweeps import checking
from rlrun.sweeps.launch import Launch, launching
from rlrun.sweeps.launchers import LauncherChoice
from rlrun.sweeps.plan import SweepPlan
from rlrun.training.progress import OnProgress
from rlrun.training.resuming import Consent, amended_config, is_finished

Announce = Callable[[Path, int], None]
"""Called with the sweep's folder and the number of runs to train, before the first starts."""


@dataclasses.dataclass(frozen=True)
class SweepResult:
    folder: Path
    results: list[Result]
    best_config: Path | None = None
    """After a search, the file with the best trial's config."""


def sweep(request: Request, on_progress: OnProgress, announce: Announce) -> SweepResult:
    choice = LauncherChoice(request.hydra, request.sources.config_dirs)
    jobs = list(overrides.jobs(request.overrides))
    with launching(choice, on_progress) as launch:
        plan = launch.plan(request, jobs)
        jobs = plan.settled(jobs)
        presets.announce_sweep(jobs, request.sources)
        with claimed(*sweep_home(request, jobs[0], "sweep")) as folder:
            plan.write(folder)
            return _finish(folder, plan, launch, announce)


def resume_sweep(
    folder: Path,
    texts: Sequence[str],
    on_progress: OnProgress,
    announce: Announce,
    consent: Consent,
) -> SweepResult:
    request, plan = Request.of(texts), SweepPlan.read(folder)
    runs = plan.run_folders(folder)
    choice = LauncherChoice(launcher_settings(folder, runs, plan.hydra, request, consent))
    with locked(folder), launching(choice, on_progress) as launch:
        plan.make_missing_runs(folder)
        launch.check_runs(runs, consent)
        if len(launch.refused) == len(runs):
            raise UsageError(launch.refused[runs[0].path])
        changes = overrides.single_job(request.overrides)
        if changes and (usable := list(filter(launch.can_train, runs))):
            _amend_runs(usable, changes)
        return _finish(folder, plan, launch, announce)


def sweep_home(request: Request, job: overrides.Job, kind: str) -> tuple[str | None, str]:
    """The folder that the user chose, if any, and the name for a new one."""
    config = compose(job, request.sources)
    named = "exp_name" in job and "${" not in str(job["exp_name"])
    swept = {override.key for override in request.overrides if override.is_sweep}
    words = [
        name for key, name in (("env", config.env.name), ("algo", config.algo)) if key not in swept
    ]
    return config.run_dir, config.exp_name if named else "_".join([*words, kind])


def launcher_settings(
    folder: Path,
    runs: Sequence[RunFolder],
    stored: dict[str, Any],
    request: Request,
    consent: Consent,
) -> dict[str, Any]:
    """The settings to resume with, once checked. Another launcher drops those of the first."""
    first = stored.get("hydra/launcher")
    swapped = request.hydra.get("hydra/launcher", first) != first
    kept = {
        key: value
        for key, value in stored.items()
        if key not in request.hydra and not (swapped and key.startswith("hydra.launcher."))
    }
    checking.check_folder(folder, runs, kept, consent.trust)
    return kept | dict(request.hydra)


def _finish(folder: Path, plan: SweepPlan, launch: Launch, announce: Announce) -> SweepResult:
    plan.make_missing_runs(folder)
    runs = plan.run_folders(folder)
    results = launch.results(list(filter(launch.can_train, runs)))
    announce(folder, sum(result.status != "finished" for result in results))
    launch(folder, {folder: plan})
    return SweepResult(folder, launch.results(runs))


def _amend_runs(runs: Sequence[RunFolder], changes: overrides.Job) -> None:
    configs = [amended_config(run, changes) for run in runs]  # All are checked before one changes.
    most = max(run.read_result().steps for run in runs)
    if "train.steps" in changes and most > min(config.total_steps for config in configs):
        raise UsageError(f"train.steps must be at least the {most} steps already trained.")
    for run, config in zip(runs, configs, strict=True):
        with locked(run.path):
            if not is_finished(result := run.read_result(), config):
                run.write_result(dataclasses.replace(result, status="running"))
                files.write_text(run.config_file, yaml_files.dump(config.to_dict()))
