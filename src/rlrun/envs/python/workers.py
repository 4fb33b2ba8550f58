"""Envs that step in parallel in workers. A worker that dies or hangs is replaced."""

import dataclasses
import itertools
import mmap
import pickle
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import RunError, warn_once
from rlrun.core.info import Totals
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.processes import Crash, ProcessWorker, Worker
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Records, Start, no_op, record_type
from rlrun.spaces.signature import Spaces
from rlrun.system.isolation import Isolation

START_UP_S = 60
"""The seconds that a worker gets, on top of `env.timeout`, to import and make its envs."""

HANGS = "hangs: it timed out. If it is only slow, raise env.timeout"

CRASHES_IN_A_ROW, STEPS_OF_PROGRESS = 5, 100
"""Crashes are in a row if their worker has neither ended an episode nor taken these steps."""


@dataclasses.dataclass(frozen=True)
class WorkerSettings:
    count: int
    shared_memory: bool
    timeout: float
    restarts: int | None
    ray_resources: Mapping[str, float] | None = None
    """None for processes on this machine."""

    def launch(self, served: Any, factory: EnvFactory, files: tuple[int, ...] = ()) -> Worker:
        if self.ray_resources is None:
            return ProcessWorker(served, files)
        from rlrun.envs.python.ray_actors import RayWorker

        return RayWorker(served, factory.modules, self.ray_resources)


@dataclasses.dataclass(eq=False)
class Share:
    """One worker's envs, and how far they have come since they were started."""

    worker: Worker
    envs: range
    starts: dict[int, Start] = dataclasses.field(default_factory=dict)
    steps: int = 0
    episodes: Any = 0
    """How many each env has ended."""
    method: str = ""
    deadline: float = 0.0
    crashes: int = 0
    """Since its last answer."""
    in_a_row: int = 0

    @property
    def rows(self) -> slice:
        return slice(self.envs.start, self.envs.stop)

    def next_starts(self) -> dict[int, Start]:
        """Each env's episode after its present one, so that no seed is used twice."""
        ended, starts = np.broadcast_to(self.episodes, len(self.envs)).tolist(), {}
        for env, start in self.starts.items():
            steps = self.steps + (0 if start.replay is None else len(start.replay))
            if start.autoreset:
                starts[env] = start.after(steps, 1 + ended[env - self.envs.start])
        return starts

    def __str__(self) -> str:
        last = f" to {self.envs[-1]}" if len(self.envs) > 1 else ""
        return f"The worker of env {self.envs[0]}{last}"


class Answer(NamedTuple):
    share: Share
    info: list[Totals]
    restarts: int = 0
    """If any, the step did not finish. Each began new episodes, whose records are `truncated`."""
    error: Exception | None = None


class WorkerPool:
    """A `VectorEnv`, whose workers may also step one by one, with `send_step` and `answers`."""

    steps_in_background: ClassVar[bool] = True

    def __init__(
        self, factory: EnvFactory, spaces: Spaces, envs: int, settings: WorkerSettings
    ) -> None:
        self.spaces, self.settings, self.restarts = spaces, settings, 0
        self.shares, self.busy = list[Share](), dict[Any, Share]()
        self.ended_info, self.lost, self.isolation = list[Totals](), set[int](), Isolation()
        # A file without a name leaves nothing behind, however the processes end.
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - a new worker needs it too
        self.file.truncate(envs * record_type(spaces).itemsize)
        self.records = _map(self.file.fileno(), spaces)
        is_shared = settings.shared_memory and settings.ray_resources is None
        files, count = (self.file.fileno(),) if is_shared else (), min(settings.count, envs)
        try:
            for first, last in itertools.pairwise(envs * n // count for n in range(count + 1)):
                served = _Envs(factory, spaces, range(first, last), *files)
                self.shares.append(Share(settings.launch(served, factory, files), served.indices))
                self._send(self.shares[-1], "start", {}, START_UP_S)
            self._gather()
        except BaseException:
            self.close()
            raise

    def start(self, starts: Mapping[int, Start]) -> Records:
        self.lost = set()
        for share in self.shares:
            if own := {env: starts[env] for env in share.envs if env in starts}:
                share.starts = share.starts | own if not share.steps else own
                share.steps = share.episodes = 0
                replayed = sum(len(s.replay) for s in own.values() if s.replay is not None)
                self._send(share, "start", own, self.settings.timeout * replayed / 100)
        self._gather()
        return self.records

    def step(self, actions: NDArray[Any], while_waiting: Callable[[], None] = no_op) -> Records:
        for share in self.shares:
            self.send_step(share, actions)
        while_waiting()
        self.ended_info = [totals for answer in self._gather() for totals in answer.info]
        return self.records

    def episode_info(self) -> list[Totals]:
        for share in self.shares:
            self._send(share, "episode_info", None)
        by_share = (answer.info or [{}] * len(answer.share.envs) for answer in self._gather())
        return [totals for info in by_share for totals in info]

    def close(self) -> None:
        workers, self.shares = [share.worker for share in self.shares], []
        if workers:
            type(workers[0]).stop(workers)
        self.file.close()

    def send_step(self, share: Share, actions: NDArray[Any]) -> None:
        """`actions` are those of all envs."""
        # Bytes are pickled several times faster than an array.
        self._send(share, "step", (actions[share.rows].tobytes(), actions.dtype.str))

    def answers(self, seconds: float) -> list[Answer]:
        """Those that come within this time. Their rows of `records` hold until the next send."""
        if not self.busy:
            return []
        workers = list(self.busy)
        ready = {each: each.receive() for each in type(workers[0]).wait(workers, seconds)}
        now = time.monotonic()
        for worker, share in self.busy.items():
            if worker not in ready and now > share.deadline:
                ready[worker] = Crash(HANGS, worker.stack())
        found = (self._answer(self.busy.pop(worker), reply) for worker, reply in ready.items())
        return [answer for answer in found if answer]

    def _send(self, share: Share, method: str, argument: Any, more_s: float = 0) -> None:
        share.method, share.deadline = method, time.monotonic() + self.settings.timeout + more_s
        self.busy[share.worker] = share
        share.worker.send(method, argument)

    def _gather(self) -> list[Answer]:
        found = list[Answer]()
        while self.busy:
            found += self.answers(0.5)
        found.sort(key=lambda answer: answer.share.envs.start)
        for answer in found:
            if answer.error:
                raise answer.error
        return found

    def _answer(self, share: Share, reply: Any) -> Answer | None:
        if isinstance(reply, Crash):
            return self._replace(share, reply)
        if isinstance(reply, Exception):
            return Answer(share, [], error=reply)
        (data, info), records = reply, self.records[share.rows]
        if data is not None:
            records[:] = np.frombuffer(data, records.dtype)
        if share.method == "step":
            share.steps += 1
            share.episodes += records["terminated"] | records["truncated"]
        elif share.method == "start over":
            records["reward"], records["terminated"], records["truncated"] = 0, False, True
        restarts, share.crashes = share.crashes, 0
        return Answer(share, info, restarts)

    def _replace(self, share: Share, crash: Crash) -> Answer | None:
        """The answer comes from the new worker, unless there is to be none."""
        has_progress = share.steps >= STEPS_OF_PROGRESS or np.any(share.episodes)
        share.in_a_row = 1 if has_progress else share.in_a_row + 1
        if reason := why_not_restart(self.settings.restarts, self.restarts, share.in_a_row):
            return Answer(share, [], error=RunError(f"{share} {crash}. {reason}", crash.trace))
        warn_once(f"An env's worker {crash}. It is replaced, which costs its episode.")
        self.restarts, share.crashes = self.restarts + 1, share.crashes + 1
        method = "start"  # If it was only starting, nothing is lost.
        if share.method != "start" or any(each.has_replay for each in share.starts.values()):
            method, share.starts = "start over", share.next_starts()
            share.steps = share.episodes = 0
            self.lost.update(share.envs)
        share.worker.restart()
        self._send(share, "start", share.starts, START_UP_S)
        share.method = method
        return None


def why_not_restart(most: int | None, so_far: int, in_a_row: int) -> str:
    if most is None:
        return f"It has failed {in_a_row} times in a row." if in_a_row >= CRASHES_IN_A_ROW else ""
    return f"That is once more than env.restarts={most} allows." if so_far >= most else ""


def why_not_sendable(factory: object) -> str | None:
    try:
        cloudpickle.dumps(factory)
    except (pickle.PickleError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        return str(error)
    return None


def _map(descriptor: int, spaces: Spaces) -> Records:
    return np.frombuffer(mmap.mmap(descriptor, 0), record_type(spaces))


@dataclasses.dataclass
class _Envs:
    """What a worker serves. Each method gives the records, unless they are shared, and info."""

    factory: EnvFactory
    spaces: Spaces
    indices: range
    descriptor: int | None = None
    envs: SyncVectorEnv | None = None

    def start(self, starts: Mapping[int, Start]) -> Any:
        if self.envs is None:
            records = None
            if self.descriptor is not None:
                records = _map(self.descriptor, self.spaces)[self.indices.start : self.indices.stop]
            self.envs = SyncVectorEnv(self.factory, self.spaces, self.indices, records)
        self.envs.start(starts)
        return self._reply(self.envs, [])

    def step(self, actions: tuple[bytes, str]) -> Any:
        envs = self._made()
        envs.step(np.frombuffer(*actions).reshape(len(self.indices), -1).copy())
        return self._reply(envs, envs.ended_info)

    def episode_info(self, _: None) -> Any:
        return None, self._made().episode_info()

    def close(self) -> None:
        if self.envs:
            self.envs.close()

    def _made(self) -> SyncVectorEnv:
        if self.envs is None:  # Ray has restarted it between two calls.
            raise Crash("has died, or its node is lost")
        return self.envs

    def _reply(self, envs: SyncVectorEnv, info: list[Totals]) -> Any:
        return envs.records.tobytes() if self.descriptor is None else None, info
