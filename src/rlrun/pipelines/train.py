"""`rlrun train`: one new run."""

from rlrun.config import yaml_files
from rlrun.core.errors import Interrupted
from rlrun.pipelines import runtime
from rlrun.pipelines.check import Checked, Checker
from rlrun.pipelines.driver import drive
from rlrun.pipelines.progress import Watcher
from rlrun.pipelines.request import Request
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.tracker import Tracker
from rlrun.runs import provenance
from rlrun.runs.folder import RunFolder, claimed
from rlrun.runs.result import Result


def train(request: Request, watcher: Watcher) -> Result:
    config = request.config()
    checked = Checker()(config)
    with StopRequest() as stop, claimed(config.run_dir, config.exp_name) as path:
        folder = RunFolder(path)
        arguments = ["train", *request.options, *request.texts]
        folder.fill(
            yaml_files.dump(config.to_dict()),
            provenance.describe(arguments, runtime.describe(checked.devices[0]), checked.threads),
        )
        return drive_alone(checked, Tracker(checked.setup, folder, None, watcher), stop)


def drive_alone(checked: Checked, tracker: Tracker, stop: StopRequest) -> Result:
    """Train one run to its end. Raises if it did not get there."""
    drive([checked.setup], {0: tracker}, checked.devices, stop)
    if tracker.error:
        raise tracker.error
    if stop.received and tracker.result.status == "interrupted":
        raise Interrupted(stop.received)
    return tracker.result
