"""Handing batches to a Hydra launcher: this machine's processes, Ray, Slurm or joblib."""

import dataclasses
import logging
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config.launchers import LauncherChoice
from rlrun.core.child import usable_cores
from rlrun.pipelines.progress import Watcher, unwatched
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.sweeps.batch import Batch, BatchRunner
from rlrun.pipelines.sweeps.local import LocalWorkers
from rlrun.pipelines.sweeps.plan import SweepPlan
from rlrun.runs.folder import RunFolder

log = logging.getLogger(__name__)


@dataclasses.dataclass
class Task:
    """Hydra's task function. It travels to where a job runs, and finds all else in the folders."""

    batches: list[Batch]
    working_dir: str
    run_here: Callable[[int | None], None] | None = None

    def __call__(self, job: Mapping[str, Any]) -> None:
        os.chdir(self.working_dir)
        # submitit ignores SIGTERM, and on a signal of its own requeues the job and exits.
        requeue = signal.SIGUSR2 if "SUBMITIT_EXECUTOR" in os.environ else None
        with StopRequest([requeue] if requeue else [signal.SIGINT, signal.SIGTERM]) as stop:
            BatchRunner(None, unwatched, stop)(self.batches[job["batch"]])
        if requeue and stop.received:
            signal.raise_signal(requeue)
        stop.check()


class Launch:
    """Runs sweeps with one launcher. Local workers stay up from one call to the next."""

    def __init__(
        self, choice: LauncherChoice, folder: Path, watcher: Watcher, stop: StopRequest
    ) -> None:
        self.choice, self.folder, self.watcher, self.stop = choice, folder, watcher, stop
        self.workers = LocalWorkers(watcher, stop)

    def __call__(self, sweeps: Mapping[Path, SweepPlan]) -> None:
        """Bring every unfinished run to its end, or raise `Interrupted`."""
        batches: list[Batch] = []
        for folder, plan in sweeps.items():
            plan.make_missing_runs(folder)
            batches += [[folder / plan.runs[run].folder for run in batch] for batch in plan.batches]
        batches = [batch for batch in batches if _unfinished([batch])]
        try:
            if batches and not self.stop.received:
                self._launch(batches, next(iter(sweeps.values())))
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

    def _launch(self, batches: list[Batch], plan: SweepPlan) -> None:
        task = Task(batches, os.getcwd())
        if self.choice.is_default:
            # An accelerator, or a batch spread over several devices, is for one process.
            usual = usable_cores() if (plan.device, plan.devices) == ("cpu", 1) else 1
            task.run_here = lambda workers: self.workers.run(batches, workers or usual)
            self.choice.launch(task, len(batches), self.folder)
            return
        log.warning(
            f"Launching {len(batches)} jobs with {self.choice.name}. "
            "Progress is in each run's folder."
        )
        try:
            with self.stop.at_once():  # These launchers wait where nothing looks at the request.
                self.choice.launch(task, len(batches), self.folder)
        except Exception as error:
            log.warning(f"The launcher {self.choice.name} raised {type(error).__name__}: {error}")


def _unfinished(batches: Sequence[Batch]) -> list[RunFolder]:
    folders = (RunFolder(path) for batch in batches for path in batch)
    return [folder for folder in folders if folder.read_result().status != "finished"]
