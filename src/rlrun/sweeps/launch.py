"""Handing batches to this machine's processes, or through Hydra to Ray, Slurm or joblib."""

import contextlib
import dataclasses
import logging
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config.launchers import LauncherChoice
from rlrun.config.overrides import Job
from rlrun.config.request import Request
from rlrun.runs.folder import RunFolder
from rlrun.sweeps.batch import Batch, BatchRunner
from rlrun.sweeps.local import LocalWorkers
from rlrun.sweeps.plan import SweepPlan
from rlrun.system import process
from rlrun.system.machine import usable_cores
from rlrun.system.signals import StopRequest
from rlrun.training.progress import OnProgress, ignore_progress

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Task:
    """Hydra's task function. It is pickled for each job, and reads all else from run folders."""

    batches: list[Batch]
    working_dir: str

    def __call__(self, job: Mapping[str, Any]) -> None:
        # submitit ignores SIGTERM, and on a signal of its own requeues the job and exits.
        requeue = signal.SIGUSR2 if "SUBMITIT_EXECUTOR" in os.environ else None
        signals = [requeue] if requeue else [signal.SIGINT, signal.SIGTERM]
        with process.running_a_job(self.working_dir), StopRequest(signals) as stop:
            BatchRunner(None, ignore_progress, stop)(self.batches[job["batch"]])
        if requeue and stop.received:
            signal.raise_signal(requeue)
        stop.check()


class Launch:
    """Runs sweeps with one launcher. Local workers stay up from one call to the next."""

    def __init__(self, choice: LauncherChoice, on_progress: OnProgress, stop: StopRequest) -> None:
        self.choice, self.stop = choice, stop
        self.workers = LocalWorkers(on_progress, stop)

    def plan(self, request: Request, jobs: Sequence[Job]) -> SweepPlan:
        """Check the jobs, and put them in batches."""
        return self.workers.plan(request, jobs, self.choice.batching.width)

    def __call__(self, home: Path, sweeps: Mapping[Path, SweepPlan]) -> None:
        """Bring each unfinished run to its end, or raise `Interrupted`. Logs go to `home`."""
        batches: list[Batch] = []
        for folder, plan in sweeps.items():
            plan.make_missing_runs(folder)
            batches += [[folder / plan.runs[run].folder for run in batch] for batch in plan.batches]
        batches = [batch for batch in batches if _unfinished([batch])]
        try:
            if batches and not self.stop.received:
                self._launch(home, batches, next(iter(sweeps.values())))
        finally:
            # Jobs of another launcher may outlive this process, and keep their own status.
            for run in (
                _unfinished(batches) if self.choice.is_default and self.stop.received else ()
            ):
                if (result := run.read_result()).status == "running":
                    run.write_result(dataclasses.replace(result, status="interrupted"))
        if _unfinished(batches):
            self.stop.check()

    def close(self) -> None:
        self.workers.close()

    def _launch(self, home: Path, batches: list[Batch], plan: SweepPlan) -> None:
        if self.choice.is_default:
            # An accelerator, or a batch sharded over several devices, is for one process.
            usual = usable_cores() if (plan.device, plan.devices) == ("cpu", 1) else 1
            self.workers.run(batches, self.choice.batching.workers or usual)
            return
        if plan.device != "cpu":
            self.workers.close()  # The one that planned still holds the accelerator.
        log.warning(
            f"Launching {len(batches)} jobs with {self.choice.name}. "
            "Progress is in each run's folder."
        )
        try:
            with self.stop.at_once():  # These launchers block, and never check for a stop.
                self.choice.launch(Task(batches, os.getcwd()), len(batches), home)
        except Exception as error:
            log.warning(f"The launcher {self.choice.name} raised {type(error).__name__}: {error}")


@contextlib.contextmanager
def launching(choice: LauncherChoice, on_progress: OnProgress) -> Iterator[Launch]:
    """Within this block a signal stops the jobs, and after it no local worker is left."""
    with StopRequest() as stop, contextlib.closing(Launch(choice, on_progress, stop)) as launch:
        yield launch


def _unfinished(batches: Sequence[Batch]) -> list[RunFolder]:
    folders = (RunFolder(path) for batch in batches for path in batch)
    return [folder for folder in folders if folder.read_result().status != "finished"]
