"""A copy of a search's trials in Optuna's own storage, for its dashboard and its other tools."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from rlrun.config.launchers import SearchSettings
from rlrun.core.errors import UsageError

FOLDER = "folder"


class StoredStudy:
    def __init__(self, settings: SearchSettings, default_name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            self.study = optuna.create_study(
                storage=settings.storage,
                study_name=settings.study_name or default_name,
                direction=settings.direction,
                load_if_exists=True,
            )
        except Exception as error:  # Each database's driver has errors of its own.
            reason = str(error).splitlines()[0]
            raise UsageError(f"Cannot open hydra.sweeper.storage: {reason}") from None
        self.known = {
            (trial.user_attrs.get(FOLDER), trial.value) for trial in self.study.get_trials(False)
        }

    def add(self, folder: Path, params: Any, space: Mapping[str, Any], score: float | None) -> None:
        """Add an ended trial, unless an earlier command has."""
        if (str(folder.resolve()), score) not in self.known:
            trial = optuna.trial.create_trial(
                state=TrialState.FAIL if score is None else TrialState.COMPLETE,
                value=score,
                params=params,
                distributions=dict(space),
                user_attrs={FOLDER: str(folder.resolve())},
            )
            self.study.add_trial(trial)
