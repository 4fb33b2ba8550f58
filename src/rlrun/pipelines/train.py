"""`rlrun train`: one new run."""

from collections.abc import Sequence
from typing import Any

from rlrun.config import presets, stored, yaml_files
from rlrun.config.request import Request
from rlrun.runs import provenance
from rlrun.runs.folder import RunFolder, claimed
from rlrun.runs.result import Result
from rlrun.system import runtime
from rlrun.system.signals import StopRequest
from rlrun.training.preflight import Preflight
from rlrun.training.progress import OnProgress
from rlrun.training.run import TrainingRun
from rlrun.training.trainer import train_alone


def train(request: Request, on_progress: OnProgress, callbacks: Sequence[Any] = ()) -> Result:
    config = request.config()
    presets.announce(config, request.sources.config_dirs)
    checked = Preflight()(config)
    config = checked.setup.config
    origin = provenance.describe(
        arguments=["train", *request.options, *request.texts],
        overrides=stored.overrides_to_store(request.job(), request.sources),
        device=runtime.describe(checked.devices[0]),
        threads=checked.threads,
    )
    with StopRequest() as stop, claimed(config.run_dir, config.exp_name) as path:
        folder = RunFolder(path)
        folder.fill(yaml_files.dump(config.to_dict()), origin)
        run = TrainingRun(checked.setup, folder, None, on_progress, callbacks)
        return train_alone(run, checked.devices, stop)
