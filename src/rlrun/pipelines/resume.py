"""`rlrun resume`: a run continues from its last checkpoint as if it had never stopped."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlrun.assembly import trust
from rlrun.config import overrides
from rlrun.inference.loading import naming_working_dir
from rlrun.runs.folder import RunFolder, locked
from rlrun.runs.ownership import was_made_here
from rlrun.runs.result import Result
from rlrun.sweeps.plan import is_in_a_batch
from rlrun.system.signals import StopRequest
from rlrun.training import resuming
from rlrun.training.preflight import Preflight
from rlrun.training.progress import OnProgress
from rlrun.training.resuming import Consent
from rlrun.training.trainer import train_alone

log = logging.getLogger(__name__)


def resume(
    path: Path,
    changes: overrides.Given,
    on_progress: OnProgress,
    consent: Consent | None = None,
    callbacks: Sequence[Any] = (),
) -> Result:
    folder, consent = RunFolder.existing(path), consent or Consent()
    trust.check_links(path, was_made_here(folder), consent.trust)
    with locked(path):
        resuming.check_folder(folder, consent)
        config = resuming.amended_config(folder, overrides.single_job(overrides.parse(changes)))
        if resuming.is_finished(folder.result_or_failure(), config):
            advice = resuming.how_to_go_on(config, folder)
            log.warning(f"{path} is already finished, and is left as it is. {advice}")
            return folder.read_result()
        if is_in_a_batch(path):
            log.warning(
                "This run was trained in a batch, whose sums are rounded in another order. Alone "
                "it will not match its sweep bit for bit. For that, resume the sweep."
            )
        with naming_working_dir(folder):
            checked = Preflight()(config, folder)
        run = resuming.reopen(folder, checked, on_progress, callbacks, consent)
        with StopRequest() as stop:
            return train_alone(run, checked.devices, stop)
