"""The default launcher's processes: each takes the next batch when it is free.

They also plan every sweep. The command's own process never starts JAX, because an accelerator may
serve only one process.
"""

import functools
import logging
import signal
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from rlrun.config.overrides import Job
from rlrun.config.request import Request
from rlrun.core.errors import RunError, UsageError
from rlrun.runs.folder import RunFolder
from rlrun.sweeps.batch import Batch, BatchRunner, mark_failed
from rlrun.sweeps.plan import SweepPlan, plan_sweep
from rlrun.system import process
from rlrun.system.child import Child
from rlrun.system.machine import usable_cores
from rlrun.system.signals import StopRequest
from rlrun.training.preflight import Preflight
from rlrun.training.progress import OnProgress, Progress

log = logging.getLogger(__name__)


class PlanOrder(NamedTuple):
    request: Request
    jobs: Sequence[Job]
    width: int | None
    runs_here: bool
    settles: bool


class _Train(NamedTuple):
    batch: Batch
    cores: int


class LocalWorkers:
    """Even a single worker is a process of its own, so that a job that crashes stops no other."""

    def __init__(self, on_progress: OnProgress, stop: StopRequest) -> None:
        self.on_progress, self.stop = on_progress, stop
        self.idle: list[Child] = []
        self.busy: dict[Child, Batch] = {}
        self.logged_warnings: set[str] = set()

    def plan(self, order: PlanOrder) -> SweepPlan:
        """`plan_sweep`, in a worker."""
        is_new = not self.idle
        if is_new:
            self.idle.append(Child(_serve))
        child, answer = self.idle[-1], None
        child.send(order)
        while answer is None:
            self.stop.check()
            if wait([child.connection], timeout=0.2) or child.process.poll() is not None:
                answer = self._receive(child)
        if answer is Child.GONE:
            raise RunError(f"The process that checked the jobs {self.idle.pop().how_it_ended()}.")
        plan, threads = answer
        if is_new and threads > 1:
            # JAX keeps the threads that it started with, and the plan may give a worker fewer.
            self.close()
        if isinstance(plan, Exception):
            raise plan
        assert isinstance(plan, SweepPlan)
        return plan

    def run(self, batches: Sequence[Batch], workers: int) -> None:
        waiting, workers = deque(batches), min(workers, len(batches))
        while self.busy or (waiting and not self.stop.received):
            while waiting and len(self.busy) < workers and not self.stop.received:
                child = self.idle.pop() if self.idle else Child(_serve)
                self.busy[child] = waiting.popleft()
                child.send(_Train(self.busy[child], max(usable_cores() // workers, 1)))
            ready = wait([child.connection for child in self.busy], timeout=0.2)
            for child in list(self.busy):
                if self.stop.received:
                    # Sent repeatedly, since a worker that is still starting ignores it.
                    child.process.send_signal(signal.SIGTERM)
                if child.connection in ready or child.process.poll() is not None:
                    self._handle_message(child)

    def close(self) -> None:
        """End the workers, which frees their device. Later calls start new ones."""
        children, self.idle, self.busy = [*self.idle, *self.busy], [], {}
        for child in children:
            child.hang_up()
        for child in children:
            child.stop(patience=0)  # An idle worker has nothing left to write.

    def _receive(self, child: Child) -> Any:
        """The worker's answer, or None after passing on its progress or a warning."""
        message = child.receive()
        if isinstance(message, Progress):
            self.on_progress(message)
        elif not isinstance(message, str):
            return message
        elif message not in self.logged_warnings:
            self.logged_warnings.add(message)
            log.warning(message)
        return None

    def _handle_message(self, child: Child) -> None:
        if (answer := self._receive(child)) is Child.GONE:
            cause = f"The process that trained it {child.how_it_ended()}."
            for folder in map(RunFolder, filter(None, self.busy.pop(child))):
                if folder.result_or_failure().status != "finished" and not self.stop.received:
                    mark_failed(folder, cause, self.on_progress)
        elif answer is not None:
            del self.busy[child]
            self.idle.append(child)


class _Forward(logging.Handler):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self.connection.send(record.getMessage())


def forward_warnings(connection: Connection) -> None:
    """In a worker: each goes to its parent, as text."""
    logging.getLogger("rlrun").addHandler(_Forward(connection))
    logging.getLogger("rlrun").propagate = False


def _serve(connection: Connection) -> None:
    forward_warnings(connection)
    with process.tuning_allowed(), StopRequest() as stop:
        preflight = Preflight()
        runner_for = functools.cache(lambda cores: BatchRunner(cores, connection.send, stop))
        while True:
            if isinstance(order := connection.recv(), _Train):
                runner_for(order.cores)(order.batch)
                connection.send(True)
                continue
            outcome: SweepPlan | Exception
            try:
                request, jobs, width, runs_here, settles = order
                outcome = plan_sweep(request, jobs, width, preflight, runs_here, settles)
            except (UsageError, RunError, OSError) as error:
                outcome = error
            connection.send((outcome, preflight.most_threads))
