"""Extending a run: a learning rate that has decayed gets a further decay over the added steps.

That goes into the config as `learner.lr_restarts`, so the run still resumes and repeats exactly.
"""

import logging
from collections.abc import Mapping
from typing import Any

from rlrun.assembly.build import Setup
from rlrun.config.compose import amend
from rlrun.config.overrides import Job
from rlrun.config.schema import Config
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)

DECAY, RESTARTS = "learner.lr_decay_steps", "learner.lr_restarts"


def with_restart(stored: Mapping[str, Any], changes: Job, folder: RunFolder) -> Job:
    """`changes`, with a restart for any added steps that lie beyond the last decay."""
    if "train.steps" not in changes or RESTARTS in changes or _has_users_decay(folder):
        return changes
    before, end = amend(stored, {}), amend(stored, changes).total_steps
    if "lr_restarts" not in before.learner or not before.learner.get("lr_decay_steps"):
        return changes
    start = max(_end_of_decay(before), before.total_steps)
    return {**changes, RESTARTS: [*_restarts(before), [start, end]]} if start < end else changes


def check_past(config: Config, saved: Config, step: int) -> None:
    """Refuse other restarts within the `step` steps that were trained with the config `saved`."""
    now, then = ([r for r in _restarts(each) if r[0] < step] for each in (config, saved))
    if now != then:
        raise UsageError(
            f"{RESTARTS} cannot change within the {step:,} steps already trained, which had {then}."
        )


def announce(setup: Setup, saved: Config) -> None:
    """Say at what rate the steps learn that were added since the config `saved`."""
    config, start = setup.config, saved.total_steps
    if config.total_steps <= start or not config.learner.get("lr_decay_steps"):
        return
    first, last = (
        setup.agent.learner.schedules(Step.at(step)).get("lr")
        for step in (start + 1, config.total_steps)
    )
    if first is None or last is None:  # The optimiser has a rate of its own.
        return
    message = (
        f"The steps from {start:,} to {config.total_steps:,} learn at a rate from "
        f"{float(first):.2g} to {float(last):.2g}, where learner.lr is {config.learner['lr']:.2g}."
    )
    if (end := _end_of_decay(config)) < config.train.steps and "lr_restarts" in config.learner:
        message += f" Its decay was set to end at step {end:,}. {RESTARTS} gives it another."
    log.warning(message)


def _restarts(config: Config) -> list[list[int]]:
    return [list(restart) for restart in config.learner.get("lr_restarts", ())]


def _end_of_decay(config: Config) -> int:
    return int(max([config.learner["lr_decay_steps"], *(end for _, end in _restarts(config))]))


def _has_users_decay(folder: RunFolder) -> bool:
    """Whether the user gave the decay a length, and not one that follows `train.steps`."""
    provenance = folder.read_provenance()
    if (overrides := provenance.get("overrides")) is None:
        return DECAY in provenance.get("command", "")
    return DECAY in overrides and "steps" not in str(overrides[DECAY])
