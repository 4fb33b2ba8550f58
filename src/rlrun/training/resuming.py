"""Resuming a run: which keys may change, and whether its checkpoint fits."""

import logging

from rlrun.config import nested, overrides, yaml_files
from rlrun.config.checks import state_shapes
from rlrun.config.compose import amend, reread
from rlrun.config.schema import WITHOUT_EFFECT, Config
from rlrun.core.errors import UsageError
from rlrun.inference.loading import find_user_code
from rlrun.runs import files, provenance
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result
from rlrun.system import runtime
from rlrun.training.preflight import CheckedSetup
from rlrun.training.progress import OnProgress
from rlrun.training.run import TrainingRun

log = logging.getLogger(__name__)

CHANGEABLE = (*WITHOUT_EFFECT, "train.steps", "train.stop_return", "eval")
"""The keys that may change on resuming, since they do not affect the steps already trained."""


def amended_config(folder: RunFolder, changes: overrides.Job) -> Config:
    find_user_code(folder)
    stored = yaml_files.read(folder.config_file)
    config = amend(stored, changes)
    if changes:
        _refuse_changes(
            config,
            amend(stored, {}),
            "Resuming cannot change {key}. Start a new run with --config {config}.",
            folder,
        )
    return config


def is_finished(result: Result, config: Config) -> bool:
    return result.status == "finished" and (
        result.steps >= config.total_steps or config.train.stops_at(result.eval_return)
    )


def reopen(folder: RunFolder, checked: CheckedSetup, on_progress: OnProgress) -> TrainingRun:
    """Check the last checkpoint against the run, and only then write the run's present config."""
    config, last = checked.setup.config, folder.checkpoint("last")
    saved = Checkpoint(last) if last.exists() else None
    if saved:
        saved_config = reread(saved.header.config)
        _refuse_changes(
            config,
            saved_config,
            "{last} is not of this run: it was saved with another {key} than {config} has.",
            folder,
        )
        if saved.header.step > config.total_steps:
            raise UsageError(
                f"train.steps must be at least the {saved.header.step} steps already trained."
            )
        saved.header.spaces.require_fit(checked.setup.agent.spaces, "checkpoint")
        saved.check_fit({"training": {"agent": state_shapes(checked.setup.agent)}})
        _warn_of_changed_versions(folder, runtime.describe(checked.devices[0]))
    run = TrainingRun(checked.setup, folder, saved, on_progress)
    if config != amend(yaml_files.read(folder.config_file), {}):
        run.set_status("running")  # First, so that a longer run never looks finished.
        files.write_text(folder.config_file, yaml_files.dump(config.to_dict()))
    return run


def how_to_go_on(config: Config, folder: RunFolder) -> str:
    if config.train.stops_at(folder.read_result().eval_return):
        return "To continue past that return, add train.stop_return=null."
    return "To extend it, add a larger train.steps=N."


def _refuse_changes(config: Config, before: Config, message: str, folder: RunFolder) -> None:
    now, then = config.to_dict(), before.to_dict()
    for key in nested.differences(now, then) | nested.differences(then, now):
        if not nested.is_under(key, CHANGEABLE):
            raise UsageError(
                message.format(key=key, config=folder.config_file, last=folder.checkpoint("last"))
            )


def _warn_of_changed_versions(folder: RunFolder, device: str) -> None:
    recorded = folder.read_provenance()
    then = {"device": recorded.get("device"), **recorded.get("versions", {})}
    now = {"device": device, **provenance.versions()}
    if changed := [
        f"{name} {then[name]} is now {now[name]}"
        for name in now
        if then.get(name) not in (None, now[name])
    ]:
        log.warning(
            f"The run continues, but may not match an uninterrupted one bit for bit: "
            f"{', '.join(changed)}."
        )
