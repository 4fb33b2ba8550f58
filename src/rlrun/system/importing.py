"""Finding code by name: a user's class, or a package that comes with an extra."""

import importlib
import importlib.metadata
import importlib.util
import inspect
import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlparse

from rlrun.core.errors import UsageError, unknown_name, user_code
from rlrun.system import isolation

EXTRAS = {
    "atari": ("ale_py", "cv2"),
    "box2d": ("Box2D",),
    "data": ("minari", "h5py", "PIL", "pyarrow"),
    "envpool": ("envpool",),
    "gymnax": ("gymnax",),
    "jaxmarl": ("jaxmarl",),
    "joblib": ("hydra_plugins.hydra_joblib_launcher",),
    "mlflow": ("mlflow",),
    "mujoco": ("mujoco",),
    "onnx": ("onnx", "onnxruntime"),
    "openspiel": ("pyspiel",),
    "optuna": ("optuna",),
    "pgx": ("pgx", "mctx"),
    "search": ("mctx",),
    "pettingzoo": ("pettingzoo",),
    "playground": ("mujoco_playground",),
    "popgym": ("popgym",),
    "ray": ("hydra_plugins.hydra_ray_launcher",),
    "robotics": ("gymnasium_robotics",),
    "slurm": ("hydra_plugins.hydra_submitit_launcher",),
    "video": ("imageio", "imageio_ffmpeg", "pygame"),
    "wandb": ("wandb",),
    "xland": ("xminigrid",),
}
"""The modules that show that each extra is installed."""

NO_USAGE_REPORTS = {
    "mlflow": {"MLFLOW_DISABLE_TELEMETRY": "true"},
    "onnx": {"ORT_DISABLE_TELEMETRY": "1"},
    "ray": {"RAY_USAGE_STATS_ENABLED": "0"},
    "wandb": {"WANDB_ERROR_REPORTING": "false"},
}
"""These extras report to their makers by default. Some read the variable only when imported."""


def require_extra(extra: str, feature: str) -> None:
    """Call before importing an extra. It turns off its usage reports, unless the user chose."""
    if extra not in EXTRAS:
        raise unknown_name("extra", extra, EXTRAS)
    if not has_extra(extra):
        raise UsageError(f"{feature} needs the '{extra}' extra: {install_command(extra)}")
    for name, value in NO_USAGE_REPORTS.get(extra, {}).items():
        os.environ.setdefault(name, value)


def has_extra(extra: str) -> bool:
    # A mere folder of that name, such as the `wandb` that its client makes, has no origin.
    specs = map(importlib.util.find_spec, EXTRAS[extra])
    return all(spec and (spec.origin or "." in spec.name) for spec in specs)


def install_command(extra: str) -> str:
    """The command that adds an extra to this installation, from wherever that came."""
    origin = json.loads(
        importlib.metadata.distribution("rlrun").read_text("direct_url.json") or "{}"
    )
    url = ("git+" if "vcs_info" in origin else "") + origin.get("url", "")
    if origin.get("dir_info", {}).get("editable"):
        wanted = ["-e", f"{unquote(urlparse(url).path)}[{extra}]"]
    else:
        wanted = [f"rlrun[{extra}] @ {url}" if url else f"rlrun[{extra}]"]
    return shlex.join([sys.executable, "-m", "pip", "install", *wanted])


_added_folders: set[str] = set()


def add_to_import_path(folder: str, first: bool) -> None:
    if folder not in sys.path:
        _added_folders.add(folder)
        sys.path.insert(0 if first else len(sys.path), folder)


@contextmanager
def restoring_import_path() -> Iterator[None]:
    """At the end of this block, take off `sys.path` the folders that rlrun put there within it."""
    before = set(sys.path)
    try:
        yield
    finally:
        sys.path[:] = [entry for entry in sys.path if entry not in _added_folders - before]


def import_module(name: str) -> ModuleType:
    """Import a module, which may lie in the current folder."""
    if not name.startswith("rlrun."):
        add_to_import_path(os.getcwd(), first=True)
    importlib.invalidate_caches()
    with user_code(f"Importing {name}"), isolation.importing(name):
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):
                raise
    hint = " Leave out the '.py'." if name.endswith(".py") else ""
    raise UsageError(f"There is no module '{name}' in the current folder or installed.{hint}")


PASSED_MODULE = "<python>"
"""Stands in a config for the module of an env that was passed from Python, and has none."""

_passed: ContextVar[tuple[str, Any] | None] = ContextVar("passed", default=None)


@contextmanager
def passing(path: str, thing: Any) -> Iterator[None]:
    """Within this block, `path` resolves to an object of the caller's."""
    token = _passed.set((path, thing))
    try:
        yield
    finally:
        _passed.reset(token)


def is_passed(path: str) -> bool:
    passed = _passed.get()
    return path.startswith(f"{PASSED_MODULE}:") or (passed is not None and passed[0] == path)


def import_object(path: str) -> Any:
    """Resolve `module:Name` or `module.Name`."""
    if is_passed(path):
        if (passed := _passed.get()) and passed[0] == path:
            return passed[1]
        raise UsageError(
            f"The env {path.partition(':')[2]} was passed from Python, and cannot be imported. "
            "Pass it again, as in rlrun.resume(folder, env=...) or rlrun.evaluate(folder, env=...)."
        )
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    if not module_name:
        raise UsageError(f"'{path}' does not name a class. Write it as module:ClassName.")
    module = import_module(module_name)
    if not hasattr(module, name):
        public = [other for other in dir(module) if not other.startswith("_")]
        raise unknown_name(f"name in {module_name}", name, public)
    return getattr(module, name)


def check_arguments(
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    where: str,
    complete: bool = True,
) -> None:
    """Refuse arguments that `function` does not take and, if they are `complete`, any it lacks."""
    signature = inspect.signature(function)
    takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    for name in kwargs:
        if name not in signature.parameters and not takes_any:
            raise unknown_name(f"argument in {where}", name, signature.parameters)
    try:
        (signature.bind if complete else signature.bind_partial)(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"In {where}: {error}.") from None
