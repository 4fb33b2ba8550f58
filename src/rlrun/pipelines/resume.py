"""`rlrun resume`: a run continues from its last checkpoint as if it had never stopped."""

import logging
from pathlib import Path

from rlrun.config import overrides
from rlrun.runs.folder import RunFolder, locked
from rlrun.runs.result import Result
from rlrun.system.signals import StopRequest
from rlrun.training import resuming
from rlrun.training.preflight import Preflight
from rlrun.training.progress import OnProgress
from rlrun.training.trainer import train_alone

log = logging.getLogger(__name__)


def resume(path: Path, changes: overrides.Given, on_progress: OnProgress) -> Result:
    folder = RunFolder.existing(path)
    with locked(path):
        config = resuming.amended_config(folder, overrides.single_job(overrides.parse(changes)))
        if resuming.is_finished(folder.read_result(), config):
            advice = resuming.how_to_go_on(config, folder)
            log.warning(f"{path} is already finished, and is left as it is. {advice}")
            return folder.read_result()
        checked = Preflight()(config, folder)
        run = resuming.reopen(folder, checked, on_progress)
        with StopRequest() as stop:
            return train_alone(run, checked.devices, stop)
