"""`env.manager=ray`: workers that are Ray actors, which Ray places and restarts."""

import contextlib
import logging
import os
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rlrun.core.errors import RunError, UsageError
from rlrun.envs.python.processes import WORKER_ENVIRON, Crash, call
from rlrun.envs.python.source import local_imports
from rlrun.system.importing import import_module, require_extra
from rlrun.system.isolation import keeping_signal_handlers

CLOSING_S = 2.0


class Connection:
    """To the Ray of `RAY_ADDRESS`, or else to one on this machine. A program may bring its own."""

    def __init__(self) -> None:
        self.shipped: Any = None
        """The folder and the files of the Ray job that this has begun, if it has."""
        self.actors = 0

    def open(self, modules: Iterable[str]) -> Any:
        require_extra("ray", "env.manager=ray")
        if not (address := os.environ.get("RAY_ADDRESS")):
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Only on loopback.
        ray, code = import_module("ray"), code_to_ship(modules)
        files = (file for path in code for file in (path, *path.rglob("*.py")))
        shipped = os.getcwd(), {(file, file.stat().st_mtime) for file in files if file.is_file()}
        if self.shipped not in (None, shipped) and not self.actors:
            ray.shutdown()
        if ray.is_initialized():
            return ray
        local = {} if address else {"include_dashboard": False}
        settings = {"py_modules": list(map(str, code)), "env_vars": WORKER_ENVIRON}
        try:
            with keeping_signal_handlers(), warnings.catch_warnings(action="ignore"):
                ray.init(
                    address or "local", runtime_env=settings, logging_level=logging.ERROR, **local
                )
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise UsageError(f"env.manager=ray cannot use Ray: {error}") from None
        self.shipped = shipped
        return ray


CONNECTION = Connection()


def code_to_ship(modules: Iterable[str]) -> list[Path]:
    """rlrun, and the files and packages that `modules` reach and that are not installed."""
    installed = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
    found = [Path(sys.modules["rlrun"].__path__[0])]
    for package in sorted({name.partition(".")[0] for name in local_imports(modules)}):
        module = sys.modules[package]
        places = list(getattr(module, "__path__", ())) or [module.__file__]
        found += [Path(place) for place in places if place and not place.startswith(installed)]
    return list(dict.fromkeys(found))


class Actor:
    def __init__(self, served: Any) -> None:
        self.served = served

    def ready(self) -> None:
        pass

    def call(self, method: str, arguments: Sequence[Any]) -> Any:
        # Ray would hand on a bare exception as its own.
        return (call(self.served, method, arguments),)


class RayWorker:
    answer: Any
    is_starting: bool

    def __init__(self, served: Any, modules: Iterable[str], resources: Mapping[str, float]) -> None:
        self.ray, others = CONNECTION.open(modules), dict(resources)
        self.actor = (
            self.ray.remote(Actor)
            .options(
                num_cpus=others.pop("CPU", 0),
                num_gpus=others.pop("GPU", 0),
                resources=others,
                scheduling_strategy="SPREAD",
                max_restarts=-1,
            )
            .remote(served)
        )
        CONNECTION.actors += 1
        self.has_died = False
        self._await_start()

    def send(self, method: str, *arguments: Any) -> None:
        self.request = method, arguments
        if not self.is_starting:
            self.answer = self.actor.call.remote(*self.request)

    @classmethod
    def wait(cls, workers: Sequence[Self], seconds: float) -> list[Self]:
        ray, answers = workers[0].ray, [worker.answer for worker in workers]
        if seconds:
            ray.wait(answers, timeout=seconds)
        ready = set(ray.wait(answers, num_returns=len(answers), timeout=0)[0])
        return [each for each in workers if each.answer in ready and not each._has_just_started()]

    def receive(self) -> Any:
        errors = self.ray.exceptions
        try:
            return self.ray.get(self.answer)[0]
        except (errors.RayTaskError, errors.RuntimeEnvSetupError) as error:
            return RunError("Ray cannot run the env's worker.", str(error))
        except errors.RayError as error:
            self.has_died = True
            return Crash("has died, or its node is lost", str(error))

    def stack(self) -> str:
        return "Ray may have found no node with env.ray_resources free." if self.is_starting else ""

    def restart(self) -> None:
        if not self.has_died:
            self.ray.kill(self.actor, no_restart=False)
        self.has_died = False
        self._await_start()

    @classmethod
    def stop(cls, workers: Sequence[Self]) -> None:
        for worker in workers:
            worker.send("close")
        if workers:
            answers = [worker.answer for worker in workers]
            workers[0].ray.wait(answers, num_returns=len(answers), timeout=CLOSING_S)
        for worker in workers:
            with contextlib.suppress(worker.ray.exceptions.RayError):
                worker.ray.kill(worker.actor)
            CONNECTION.actors -= 1

    def _await_start(self) -> None:
        """A call fails while its actor restarts, so each waits for this, which retries."""
        self.answer = self.actor.ready.options(max_task_retries=-1).remote()
        self.is_starting = True

    def _has_just_started(self) -> bool:
        """If so, it now gets its request."""
        if not self.is_starting:
            return False
        try:
            self.ray.get(self.answer)
        except self.ray.exceptions.RayError:
            return False
        self.is_starting = False
        self.answer = self.actor.call.remote(*self.request)
        return True
