"""Workers, and `env.manager=subprocess`'s kind of them: processes on this machine."""

import faulthandler
import select
import signal
import tempfile
import time
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, Protocol, Self

from rlrun.core.errors import RunError, UsageError
from rlrun.system.child import Child

# Parallel workers gain nothing from threads, and one that uses JAX must not take the GPU.
WORKER_ENVIRON = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


class Crash(RunError):
    """A worker has died or hangs. The message says what it did, as in "was killed by SIGSEGV"."""


class Worker(Protocol):
    """Calls the methods of one object in another process, one call at a time.

    The object has a `close`, and a restart brings it back as it was given.
    """

    def send(self, method: str, *arguments: Any) -> None: ...

    @classmethod
    def wait(cls, workers: Sequence[Self], seconds: float) -> list[Self]:
        """Those that have answered or died, as soon as there is one."""

    def receive(self) -> Any:
        """The answer, or the `UsageError` or `RunError` that the method raised, or a `Crash`."""

    def stack(self) -> str:
        """Where a worker that does not answer is in its code, as far as that can be told."""

    def restart(self) -> None: ...

    @classmethod
    def stop(cls, workers: Sequence[Self]) -> None: ...


def call(served: Any, method: str, arguments: Sequence[Any]) -> Any:
    try:
        return getattr(served, method)(*arguments)
    except (UsageError, RunError) as error:
        return error


class ProcessWorker:
    def __init__(self, served: Any, files: Sequence[int] = ()) -> None:
        self.served, self.files = served, files
        self._begin()

    def send(self, method: str, *arguments: Any) -> None:
        self.child.send((method, arguments))

    @classmethod
    def wait(cls, workers: Sequence[Self], seconds: float) -> list[Self]:
        poll = select.poll()
        for worker in workers:
            poll.register(worker.descriptor, select.POLLIN)
        if ready := dict(poll.poll(1000 * seconds)):
            return [worker for worker in workers if worker.descriptor in ready]
        # A process that the env has forked can keep a dead worker's pipe open.
        dead = [worker for worker in workers if seconds and worker.child.process.poll() is not None]
        for worker in dead:
            worker.child.stop(patience=0)
        return dead

    def receive(self) -> Any:
        try:
            return self.child.connection.recv()
        except (EOFError, OSError):
            return Crash(self.child.how_it_ended(), self._last_stack())

    def stack(self) -> str:
        self.child.process.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
        return self._last_stack()

    def restart(self) -> None:
        self.child.stop(patience=0)
        self.stacks.close()
        self._begin()

    @classmethod
    def stop(cls, workers: Sequence[Self]) -> None:
        for worker in workers:
            worker.child.hang_up()
        for worker in workers:
            worker.child.stop()
            worker.stacks.close()

    def _begin(self) -> None:
        self.stacks = tempfile.TemporaryFile()  # noqa: SIM115 - it lasts as long as the process
        files = [self.stacks.fileno(), *self.files]
        self.child = Child(_serve, self.served, files[0], pass_fds=files, environ=WORKER_ENVIRON)
        self.descriptor = self.child.connection.fileno()

    def _last_stack(self) -> str:
        self.stacks.seek(0)
        return self.stacks.read().decode(errors="replace")


def _serve(connection: Connection, served: Any, stacks: int) -> None:
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stacks, all_threads=False)
    try:
        while True:
            connection.send(call(served, *connection.recv()))
    finally:
        served.close()
