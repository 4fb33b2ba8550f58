"""The default launcher's processes: each takes the next batch when it is free."""

import logging
import signal
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import Connection, wait

from rlrun.runs.folder import RunFolder
from rlrun.sweeps.batch import Batch, BatchRunner, mark_failed
from rlrun.system import process
from rlrun.system.child import Child
from rlrun.system.machine import usable_cores
from rlrun.system.signals import StopRequest
from rlrun.training.progress import OnProgress, Progress

log = logging.getLogger(__name__)


class LocalWorkers:
    """Even a single worker is a process of its own, so that a job that crashes stops no other."""

    def __init__(self, on_progress: OnProgress, stop: StopRequest) -> None:
        self.on_progress, self.stop = on_progress, stop
        self.idle: list[Child] = []
        self.busy: dict[Child, Batch] = {}
        self.logged_warnings: set[str] = set()

    def run(self, batches: Sequence[Batch], workers: int) -> None:
        waiting, workers = deque(batches), min(workers, len(batches))
        while self.busy or (waiting and not self.stop.received):
            while waiting and len(self.busy) < workers and not self.stop.received:
                child = (
                    self.idle.pop()
                    if self.idle
                    else Child(_serve, max(usable_cores() // workers, 1))
                )
                self.busy[child] = waiting.popleft()
                child.send(self.busy[child])
            ready = wait([child.connection for child in self.busy], timeout=0.2)
            for child in list(self.busy):
                if self.stop.received:
                    # Sent repeatedly, since a worker that is still starting ignores it.
                    child.process.send_signal(signal.SIGTERM)
                if child.connection in ready or child.process.poll() is not None:
                    self._handle_message(child)

    def close(self) -> None:
        children = [*self.idle, *self.busy]
        for child in children:
            child.hang_up()
        for child in children:
            child.stop(patience=0)  # An idle worker has nothing left to write.

    def _handle_message(self, child: Child) -> None:
        message = child.receive()
        if isinstance(message, Progress):
            self.on_progress(message)
        elif isinstance(message, str):
            if message not in self.logged_warnings:
                self.logged_warnings.add(message)
                log.warning(message)
        elif message is Child.GONE:
            cause = f"The process that trained it {child.how_it_ended()}."
            for folder in map(RunFolder, self.busy.pop(child)):
                if folder.read_result().status != "finished" and not self.stop.received:
                    mark_failed(folder, cause, self.on_progress)
        else:
            del self.busy[child]
            self.idle.append(child)


class _Forward(logging.Handler):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self.connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        self.connection.send(record.getMessage())


def _serve(connection: Connection, cores: int) -> None:
    logging.getLogger("rlrun").addHandler(_Forward(connection))
    logging.getLogger("rlrun").propagate = False
    with process.tuning_allowed(), StopRequest() as stop:
        run = BatchRunner(cores, connection.send, stop)
        while True:
            run(connection.recv())
            connection.send(None)
