"""`rlrun train`: one new run."""

import logging
from collections.abc import Sequence
from typing import Any

from rlrun.config import presets, stored, yaml_files
from rlrun.config.request import Request
from rlrun.runs import provenance
from rlrun.runs.folder import RunFolder, claimed
from rlrun.runs.result import Result
from rlrun.system import runtime
from rlrun.system.signals import StopRequest
from rlrun.training.auto import AutoSettings
from rlrun.training.preflight import Preflight
from rlrun.training.progress import OnProgress
from rlrun.training.run import TrainingRun
from rlrun.training.trainer import train_alone

log = logging.getLogger(__name__)


def train(request: Request, on_progress: OnProgress, callbacks: Sequence[Any] = ()) -> Result:
    preflight = Preflight()
    settled = AutoSettings(preflight)(request.job(), request.sources)
    config = request.config(settled.values)
    presets.announce(config, request.sources.config_dirs)
    for notice in settled.notices:
        log.info(notice)
    checked = preflight(config)
    config = checked.setup.config
    origin = provenance.describe(
        arguments=["train", *request.options, *request.texts],
        overrides=stored.overrides_to_store(request.job() | settled.values, request.sources),
        device=runtime.describe(checked.devices[0]),
        threads=checked.threads,
    )
    with StopRequest() as stop, claimed(config.run_dir, config.exp_name) as path:
        folder = RunFolder(path)
        folder.fill(yaml_files.dump(config.to_dict()), origin)
        run = TrainingRun(checked.setup, folder, None, on_progress, callbacks)
        return train_alone(run, checked.devices, stop)


def configs_as_yaml(request: Request, multirun: bool) -> str:
    """`--cfg job`."""
    settings = AutoSettings(Preflight(), runs_here=False)
    return request.as_yaml(multirun, lambda job: settings(job, request.sources).values)
