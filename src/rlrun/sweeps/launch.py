"""Handing batches to this machine's processes, or through Hydra to Ray, Slurm or joblib."""

import contextlib
import dataclasses
import logging
import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

from rlrun.config.overrides import Job
from rlrun.config.request import Request
from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result
from rlrun.sweeps import checking
from rlrun.sweeps.batch import Batch, BatchRunner
from rlrun.sweeps.launchers import LauncherChoice
from rlrun.sweeps.local import LocalWorkers, PlanOrder
from rlrun.sweeps.plan import SweepPlan
from rlrun.system import process
from rlrun.system.child import Child
from rlrun.system.machine import usable_cores
from rlrun.system.signals import StopRequest
from rlrun.training.progress import OnProgress
from rlrun.training.resuming import Consent, check_folder, repair

log = logging.getLogger(__name__)


STOP_FILE = ".launcher/stop"
"""In a sweep's folder, it tells the jobs to save and end. No signal reaches Ray's or joblib's."""

WAITS_FOR_JOBS = ("ray", "joblib")
REQUEUE_WAIT_S = 10
SHUTDOWN_S = 30


@dataclasses.dataclass
class Task:
    """Hydra's task function. It is pickled for each job, and reads all else from run folders."""

    batches: list[Batch]
    working_dir: str
    stop_file: Path

    def __call__(self, job: Mapping[str, Any]) -> None:
        # On a signal of its own, submitit requeues the job and exits.
        requeue = signal.SIGUSR2 if "SUBMITIT_EXECUTOR" in os.environ else None
        signals = [signal.SIGTERM, requeue or signal.SIGINT]
        with process.running_a_job(self.working_dir), StopRequest(signals) as stop:

            def look_for_stop_file(_: object = None) -> None:
                if self.stop_file.exists():
                    stop.received = stop.received or signal.SIGTERM

            look_for_stop_file()
            if not stop.received:
                BatchRunner(None, look_for_stop_file, stop)(self.batches[job["batch"]])
            # SIGTERM alone may be scancel's, after which the job must not be requeued.
            deadline = time.monotonic() + REQUEUE_WAIT_S
            while (
                requeue
                and stop.received
                and requeue not in stop.all
                and time.monotonic() < deadline
            ):
                time.sleep(0.05)
        if requeue and requeue in stop.all:
            signal.raise_signal(requeue)
        if not self.stop_file.exists():  # An error would make the launcher kill the other jobs.
            stop.check()


class Launch:
    """Runs sweeps with one launcher. Local workers stay up from one call to the next."""

    def __init__(self, choice: LauncherChoice, on_progress: OnProgress, stop: StopRequest) -> None:
        self.choice, self.stop = choice, stop
        self.workers = LocalWorkers(on_progress, stop)
        self.refused: dict[Path, str] = {}

    def plan(self, request: Request, jobs: Sequence[Job], settles: bool = True) -> SweepPlan:
        """Check the jobs, and put them in batches."""
        checking.remember_settings(self.choice.hydra)
        width, runs_here = self.choice.batching.width, not self.choice.is_remote
        return self.workers.plan(PlanOrder(request, jobs, width, runs_here, settles))

    def check_runs(self, runs: Sequence[RunFolder], consent: Consent) -> None:
        """Of a stored sweep. A run that is refused is left out, and is not written to."""
        for run in runs:
            try:
                if run.config_file.exists():
                    check_folder(run, consent)
                    repair(run, consent)
            except UsageError as error:
                self.refused[run.path] = str(error)

    def results(self, runs: Sequence[RunFolder]) -> list[Result]:
        return [
            Result(run.path, "failed", self.refused[run.path])
            if run.path in self.refused
            else run.result_or_failure()
            for run in runs
        ]

    def can_train(self, run: RunFolder) -> bool:
        return run.path not in self.refused and run.config_file.exists()

    def __call__(self, home: Path, sweeps: Mapping[Path, SweepPlan]) -> None:
        """Bring each unfinished run to its end, or raise `Interrupted`. Logs go to `home`."""
        batches: list[Batch] = []
        for folder, plan in sweeps.items():
            plan.make_missing_runs(folder)
            paths = [run.path if self.can_train(run) else None for run in plan.run_folders(folder)]
            batches += [[paths[run] for run in batch] for batch in plan.batches]
        batches = [batch for batch in batches if _unfinished([batch])]
        try:
            if batches and not self.stop.received:
                self._launch(home, batches, next(iter(sweeps.values())))
        finally:
            # Jobs of another launcher may outlive this process, and keep their own status.
            have_ended = self.choice.is_default or self.choice.name in WAITS_FOR_JOBS
            for run in _unfinished(batches) if have_ended and self.stop.received else ():
                if (result := run.result_or_failure()).status == "running":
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
        if plan.device != "cpu" or self.choice.is_remote:
            self.workers.close()  # The one that planned still holds the accelerator.
        log.warning(
            f"Launching {len(batches)} jobs with {self.choice.name}. "
            "Progress is in each run's folder."
        )
        task = Task(batches, os.getcwd(), (home / STOP_FILE).absolute())
        task.stop_file.unlink(missing_ok=True)
        arguments = (self.choice.hydra, self.choice.config_dirs, task, home)
        if self.choice.name in WAITS_FOR_JOBS:
            problem = self._in_own_process(arguments, task.stop_file)
        else:
            with self.stop.at_once():  # These launchers block, and never check for a stop.
                problem = _through_hydra(*arguments)
        if problem:
            log.warning(f"The launcher {self.choice.name} {problem}")

    def _in_own_process(self, arguments: tuple[Any, ...], stop_file: Path) -> str | None:
        """Ctrl-C does not reach the launcher there, which would kill its jobs before they save."""
        child = Child(_serve, *arguments)
        try:
            while not wait([child.connection], 0.1) and child.process.poll() is None:
                if self.stop.received:
                    stop_file.parent.mkdir(exist_ok=True)
                    stop_file.touch()
            problem = child.receive()
            child.stop(patience=SHUTDOWN_S)
            return child.how_it_ended() if problem is Child.GONE else cast(str | None, problem)
        finally:
            child.stop(patience=0)


def _serve(connection: Connection, *arguments: Any) -> None:
    connection.send(_through_hydra(*arguments))


def _through_hydra(
    hydra: Mapping[str, Any], config_dirs: tuple[Path, ...], task: Task, home: Path
) -> str | None:
    """Run the jobs. Returns what went wrong with the launcher, if anything did."""
    try:
        LauncherChoice(hydra, config_dirs).launch(task, len(task.batches), home)
    except Exception as error:
        return f"raised {type(error).__name__}: {error}"
    return None


@contextlib.contextmanager
def launching(choice: LauncherChoice, on_progress: OnProgress) -> Iterator[Launch]:
    """Within this block a signal stops the jobs, and after it no local worker is left."""
    with StopRequest() as stop, contextlib.closing(Launch(choice, on_progress, stop)) as launch:
        yield launch


def _unfinished(batches: Sequence[Batch]) -> list[RunFolder]:
    folders = (RunFolder(path) for batch in batches for path in batch if path)
    return [folder for folder in folders if folder.result_or_failure().status != "finished"]
