"""A copy of a search's trials in Optuna's own storage, for its dashboard and its other tools."""

import itertools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import check_distribution_compatibility
from optuna.trial import TrialState

from rlrun.core.errors import UsageError
from rlrun.sweeps.launchers import SearchSettings

log = logging.getLogger(__name__)

FOLDER = "folder"


class StoredStudy:
    def __init__(
        self, settings: SearchSettings, default_name: str, space: Mapping[str, Any]
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        wanted, self.space = settings.study_name or default_name, dict(space)
        names = itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))
        studies = (_open(settings, name) for name in names)
        self.study = next(study for study in studies if _fits(study, settings.direction, space))
        if self.study.study_name != wanted:
            log.warning(
                f"The study {wanted} has other ranges or another direction, so this search is "
                f"stored as {self.study.study_name}."
            )
        self.known = {
            (trial.user_attrs.get(FOLDER), trial.value) for trial in self.study.get_trials(False)
        }

    def add(self, folder: Path, params: Any, score: float | None) -> None:
        """Add an ended trial, unless an earlier command has."""
        if (str(folder.resolve()), score) not in self.known:
            trial = optuna.trial.create_trial(
                state=TrialState.FAIL if score is None else TrialState.COMPLETE,
                value=score,
                params=params,
                distributions=self.space,
                user_attrs={FOLDER: str(folder.resolve())},
            )
            try:
                self.study.add_trial(trial)
            except Exception as error:  # It is only a copy, and resuming the search sends it again.
                log.warning(f"{folder} could not be added to hydra.sweeper.storage: {error}")


def _open(settings: SearchSettings, name: str) -> optuna.Study:
    try:
        return optuna.create_study(
            storage=settings.storage,
            study_name=name,
            direction=settings.direction,
            load_if_exists=True,
        )
    except Exception as error:  # Each database's driver has errors of its own.
        reason = str(error).splitlines()[0]
        raise UsageError(f"Cannot open hydra.sweeper.storage: {reason}") from None


def _fits(study: optuna.Study, direction: str, space: Mapping[str, Any]) -> bool:
    """Within a study, a key keeps its kind of range, its scale and its choices."""
    try:
        for trial in study.get_trials(False):
            for key in trial.distributions.keys() & space.keys():
                check_distribution_compatibility(trial.distributions[key], space[key])
    except ValueError:
        return False
    return [each.name.lower() for each in study.directions] == [direction]
