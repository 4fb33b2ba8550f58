"""Resuming a run: which keys may change, and whether its checkpoint fits."""

import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from rlrun.assembly import trust
from rlrun.assembly.checks import state_shapes
from rlrun.config import overrides, yaml_files
from rlrun.config.compose import amend
from rlrun.config.schema import WITHOUT_EFFECT, Config
from rlrun.core import nested
from rlrun.core.errors import UsageError
from rlrun.inference.loading import open_checkpoint
from rlrun.runs import files, provenance
from rlrun.runs.checkpoint import Checkpoint, Header
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_lines
from rlrun.runs.migrations import VERSION_KEY
from rlrun.runs.result import Result
from rlrun.spaces.matching import require_fit
from rlrun.system import runtime
from rlrun.training import extending
from rlrun.training.preflight import CheckedSetup
from rlrun.training.progress import OnProgress
from rlrun.training.run import TrainingRun

log = logging.getLogger(__name__)

SECTIONS = ("env", "model", "policy", "buffer", "learner", "train", "eval", "log", "checkpoint")
MAX_LOST_LINES = 10**7

CHANGEABLE = (
    *WITHOUT_EFFECT,
    *("train.steps", "train.stop_return", "learner.lr_restarts", "eval"),
    *("expert.data_path", "expert.columns"),
)
"""The keys that may change on resuming, since they do not affect the steps already trained.

A dataset may move, as its hash is checked.
"""

SAME_RESULTS = {"auto", "base", "subprocess", "ray"}
"""The values of `env.manager` among which a run may change."""


class Consent(NamedTuple):
    """What the user has agreed to, for a run that would otherwise be refused."""

    trust: bool = False
    allow_gaps: bool = False


NO_CONSENT = Consent()


def check_folder(folder: RunFolder, consent: Consent) -> None:
    """Refuse a run that is not trusted or has lost files. Nothing is written."""
    trust.check(stored_config(folder), folder.config_file, folder, consent.trust)
    last, result = folder.checkpoint("last"), _undamaged_result(folder)
    if not last.exists() and (result.saved_steps if result else read_lines(folder.metrics_file)):
        raise UsageError(
            f"{last} is missing, though the run has trained, and so it cannot go on. Put that file "
            f"back, or start a new run with --config {folder.config_file}."
        )


def repair(folder: RunFolder, consent: Consent, header: Header | None = None) -> None:
    """Once nothing can refuse the run: fill the log's gaps, and set aside a damaged result."""
    is_damaged = folder.result_file.exists() and not _undamaged_result(folder)
    if (last := folder.checkpoint("last")).exists() and (
        header or is_damaged or consent.allow_gaps
    ):
        _fill_log(folder, header or Checkpoint(last).header, consent.allow_gaps)
    if is_damaged:
        damage = folder.result_or_failure().error
        kept = files.set_aside(folder.result_file)
        log.warning(f"{damage}. It is kept as {kept.name}, and the run goes on.")


def stored_config(folder: RunFolder) -> nested.Tree:
    stored = yaml_files.read_config(folder.config_file)
    if lacking := [key for key in (*SECTIONS, VERSION_KEY) if key not in stored]:
        raise UsageError(
            f"{folder.config_file} is cut short or damaged: it lacks {', '.join(lacking)}. "
            "Put the whole file back."
        )
    return stored


def amended_config(folder: RunFolder, changes: overrides.Job) -> Config:
    """For a folder that has passed `check_folder`."""
    stored = stored_config(folder)
    trust.find_user_code(stored, folder)
    try:
        before = amend(stored, {})
    except UsageError as error:
        raise UsageError(f"In {folder.config_file}: {error}") from None
    if not changes:
        return before
    config = amend(stored, extending.with_restart(stored, changes, folder))
    if key := _fixed_difference(config.to_dict(), before.to_dict()):
        raise UsageError(
            f"Resuming cannot change {key}. Start a new run with --config {folder.config_file}."
        )
    trust.remember_changes(stored, config.to_dict())
    return config


def is_finished(result: Result, config: Config) -> bool:
    return result.status == "finished" and (
        result.steps >= config.total_steps
        or _has_reached_its_return(result, config)
        or (result.stopped and result.total_steps == config.total_steps)
    )


def reopen(
    folder: RunFolder,
    checked: CheckedSetup,
    on_progress: OnProgress,
    callbacks: Sequence[Any] = (),
    consent: Consent = NO_CONSENT,
) -> TrainingRun:
    """Check the last checkpoint against the run, and only then write to its folder."""
    config, last = checked.setup.config, folder.checkpoint("last")
    saved = open_checkpoint(folder.path, "last", env=False) if last.exists() else None
    if saved:
        saved_config = amend(saved.header.config, {})
        if key := _fixed_difference(config.to_dict(), saved_config.to_dict()):
            raise UsageError(
                f"{last} is not of this run: it was saved with another {key} than "
                f"{folder.config_file} has."
            )
        if saved.header.step > config.total_steps:
            raise UsageError(
                f"train.steps must be at least the {saved.header.step} steps already trained."
            )
        extending.check_past(config, saved_config, saved.header.step)
        require_fit(saved.header.spaces, checked.setup.agent.spaces, "checkpoint")
        saved.check_fit({"training": {"agent": state_shapes(checked.setup.agent)}})
        _warn_of_changed_versions(folder, runtime.describe(checked.devices[0]))
        extending.announce(checked.setup, saved_config)
    else:
        _record_machine(folder, checked)
    repair(folder, consent, saved.header if saved else None)
    run = TrainingRun(checked.setup, folder, saved, on_progress, callbacks)
    if config != amend(stored_config(folder), {}):
        run.set_status("running")  # First, so that a longer run never looks finished.
        files.write_text(folder.config_file, yaml_files.dump(config.to_dict()))
    return run


def how_to_go_on(config: Config, folder: RunFolder) -> str:
    if _has_reached_its_return(folder.read_result(), config):
        return "To continue past that return, add train.stop_return=null."
    return "To extend it, add a larger train.steps=N."


def _has_reached_its_return(result: Result, config: Config) -> bool:
    """The evaluation that ends a run early is its best, and other episodes give its result."""
    has_ended_early = result.steps < result.total_steps and not result.stopped
    if result.chosen and has_ended_early and not result.sides:
        return config.train.stops_at(result.best_eval_return)
    return not result.limits and config.train.stops_at(result.eval_return)


def _undamaged_result(folder: RunFolder) -> Result | None:
    with contextlib.suppress(UsageError):
        return folder.read_result() if folder.result_file.exists() else None
    return None


def _fill_log(folder: RunFolder, header: Header, allow_gaps: bool) -> None:
    lines = read_lines(folder.metrics_file)
    if (lost := header.counters.log_lines - len(lines)) <= 0:
        return
    if not allow_gaps or lost > MAX_LOST_LINES:
        raise UsageError(
            f"{folder.metrics_file} is missing {lost:,} of the {header.counters.log_lines:,} lines "
            "that it had at the last checkpoint. Put them back, or resume with --allow-gaps."
        )
    # Lines without a metric keep the count by which later checkpoints know their place.
    lines += [b'{"step": %d}' % header.step] * lost
    with files.replacing(folder.metrics_file) as draft:
        draft.write_bytes(b"".join(line + b"\n" for line in lines))


def _fixed_difference(now: nested.Tree, then: nested.Tree) -> str | None:
    """A key in which two configs differ, though it may not change."""
    keys = nested.differences(now, then) | nested.differences(then, now)
    if {now["env"]["manager"], then["env"]["manager"]} <= SAME_RESULTS:
        keys.pop("env.manager", None)
    return next((key for key in keys if not nested.is_under(key, CHANGEABLE)), None)


def _record_machine(folder: RunFolder, checked: CheckedSetup) -> None:
    """A job of a cluster learns its threads and its device when it starts, and then keeps them."""
    recorded = folder.read_provenance()
    if recorded and recorded.get("threads") is None:
        found = {"threads": checked.threads, "device": runtime.describe(checked.devices[0])}
        files.write_json(folder.provenance_file, recorded | found)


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
