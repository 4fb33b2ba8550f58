"""A child process that runs one function, talks over a pipe, and never outlives its parent.

It is a fresh interpreter: forking after JAX has started can hang, and `multiprocessing`'s spawn
would run the user's script a second time.
"""

import contextlib
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

from rlrun.system.process import lasting_imports


class Child:
    """Runs `function(connection, *arguments)`. The other end of that is `self.connection`."""

    GONE = object()

    def __init__(
        self,
        function: Callable[..., None],
        *arguments: Any,
        pass_fds: Sequence[int] = (),
        environ: Mapping[str, str] | None = None,
    ) -> None:
        self.stopped = False
        self.connection, child_end = Pipe()
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(child_end.fileno()), str(os.getpid())],
                pass_fds=[child_end.fileno(), *pass_fds],
                env={**os.environ, **(environ or {})},
                stdin=subprocess.DEVNULL,
                stdout=2,  # Standard output is for results.
                # Ctrl-C is for the parent, which needs its children while it saves.
                start_new_session=True,
            )
        self.send((sys.path, gc.get_threshold(), cloudpickle.dumps((function, arguments))))

    def send(self, message: Any) -> None:
        """Send, unless the child is gone, which the next `receive` reports."""
        with contextlib.suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Any:
        """The message that is waiting, or `GONE` if there is none."""
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll():
                return self.connection.recv()
        return Child.GONE

    def hang_up(self) -> None:
        """Tell the child to finish."""
        self.connection.close()

    def how_it_ended(self) -> str:
        self.stop()
        status = self.process.returncode
        if status < 0:
            return f"was killed by {signal.Signals(-status).name}"
        return f"exited with status {status}"

    def stop(self, patience: float = 2.0) -> None:
        """Let the child finish, then kill whatever is left of it and of its own children."""
        if self.stopped:
            return
        self.stopped = True
        self.hang_up()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)


def _main(descriptor: int, parent: int) -> None:
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()
    # A scheduler signals every process of a job, and the parent decides what that means.
    signal.signal(signal.SIGTERM, lambda *_: None)
    connection = Connection(descriptor)
    with contextlib.suppress(EOFError, ConnectionError):
        sys.path, thresholds, work = connection.recv()
        gc.set_threshold(*thresholds)
        with lasting_imports():
            function, arguments = pickle.loads(work)
        function(connection, *arguments)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
