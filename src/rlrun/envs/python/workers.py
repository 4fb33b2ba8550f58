"""`env.manager=subprocess`: envs stepped in parallel in worker processes."""

import itertools
import mmap
import pickle
import tempfile
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any, ClassVar

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import RunError, UsageError
from rlrun.core.info import Totals
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Records, Start, no_op, record_type
from rlrun.spaces.signature import Spaces
from rlrun.system.child import Child

START_UP_S = 60
"""The seconds that a worker gets, on top of `env.timeout`, to import and make its envs."""

# Parallel workers gain nothing from threads, and one that uses JAX must not take the GPU.
WORKER_ENVIRON = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}


class SubprocessVectorEnv:
    steps_in_background: ClassVar[bool] = True

    def __init__(
        self,
        factory: EnvFactory,
        spaces: Spaces,
        envs: int,
        workers: int,
        shared: bool,
        timeout: float,
    ) -> None:
        self.spaces, self.timeout, self.shared = spaces, timeout, shared
        edges = [envs * worker // workers for worker in range(workers + 1)]
        self.worker_envs = [range(first, last) for first, last in itertools.pairwise(edges)]
        self.children: list[Child] = []
        self.ended_info: list[Totals] = []
        # A file without a name leaves nothing behind, however the processes end.
        with tempfile.TemporaryFile() as file:
            file.truncate(envs * record_type(spaces).itemsize)
            self.records = _map(file.fileno(), spaces)
            descriptor = file.fileno() if shared else None
            for indices in self.worker_envs:
                arguments = (factory, spaces, indices, descriptor)
                files = [file.fileno()] if shared else []
                self.children.append(
                    Child(_serve, *arguments, pass_fds=files, environ=WORKER_ENVIRON)
                )
        self._gather(timeout + START_UP_S)

    def start(self, starts: Mapping[int, Start]) -> Records:
        self._send(
            "start",
            [{i: starts[i] for i in indices if i in starts} for indices in self.worker_envs],
        )
        replayed = sum(len(start.replay) for start in starts.values() if start.replay is not None)
        self._gather(self.timeout * (1 + replayed / 100))
        return self.records

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        self._send("step", [actions[indices.start : indices.stop] for indices in self.worker_envs])
        while_waiting()
        self.ended_info = self._gather(self.timeout)
        return self.records

    def episode_info(self) -> list[Totals]:
        self._send("episode_info", [None] * len(self.children))
        return self._gather(self.timeout)

    def close(self) -> None:
        for child in self.children:
            child.hang_up()
        for child in self.children:
            child.stop()

    def _send(self, method: str, arguments: list[Any]) -> None:
        for child, argument in zip(self.children, arguments, strict=True):
            child.send((method, argument))

    def _gather(self, timeout: float) -> list[Totals]:
        """Wait until the records are written. Returns the info that came with the answers."""
        deadline, info = time.monotonic() + timeout, list[Totals]()
        try:
            for child, indices in zip(self.children, self.worker_envs, strict=True):
                who = f"The worker of env {indices[0]}"
                if len(indices) > 1:
                    who += f" to {indices[-1]}"
                data, totals = receive(child, who, deadline)
                info += totals
                if data is not None:
                    self.records[indices.start : indices.stop] = np.frombuffer(
                        data, self.records.dtype
                    )
        except BaseException:
            self.close()
            raise
        return info


def why_not_sendable(factory: object) -> str | None:
    try:
        cloudpickle.dumps(factory)
    except (pickle.PickleError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        return str(error)
    return None


def receive(child: Child, who: str, deadline: float) -> Any:
    """A worker's answer. Raises the error that it sent, or says how it hung or died."""
    # In short waits, because a process that the env forked can keep a dead worker's pipe open.
    while not wait([child.connection], 0.5) and child.process.poll() is None:
        if time.monotonic() > deadline:
            child.stop(patience=0)
            raise RunError(f"{who} hangs: it timed out. If it is only slow, raise env.timeout.")
    if (message := child.receive()) is Child.GONE:
        raise RunError(f"{who} died: it {child.how_it_ended()}.")
    if isinstance(message, Exception):
        raise message
    return message


def _map(descriptor: int, spaces: Spaces) -> Records:
    return np.frombuffer(mmap.mmap(descriptor, 0), record_type(spaces))


def _serve(
    connection: Connection,
    factory: EnvFactory,
    spaces: Spaces,
    indices: range,
    descriptor: int | None,
) -> None:
    records = None if descriptor is None else _map(descriptor, spaces)[indices.start : indices.stop]
    vector_env = None
    try:
        vector_env = SyncVectorEnv(factory, spaces, indices, records)
        info: list[Totals] = []
        while True:
            connection.send((vector_env.records.tobytes() if records is None else None, info))
            method, argument = connection.recv()
            if method == "episode_info":
                info = vector_env.episode_info()
            else:
                getattr(vector_env, method)(argument)
                info = vector_env.ended_info
    except (UsageError, RunError) as error:
        connection.send(error)
    finally:
        if vector_env:
            vector_env.close()
