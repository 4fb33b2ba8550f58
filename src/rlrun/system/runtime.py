"""Starting JAX: its devices, its threads, its dispatch and its compilation cache."""

import contextlib
import itertools
import logging
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache
from jax.extend.backend import backends

from rlrun.core.errors import UsageError
from rlrun.system import isolation, process
from rlrun.system.importing import install_command

_times_forgotten = itertools.count()


def prepare() -> None:
    """Call before anything touches a device. It does nothing unless tuning is allowed."""
    if not process.may_tune():
        return
    # By default each process takes most of a GPU's memory, and the next run finds none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # The loops wait for each result at once, so handing it to another thread only costs time.
    _configure({"jax_cpu_enable_async_dispatch": False, **_cache_settings()})
    isolation.leave_to_envs("jax_enable_x64", False)
    if not isinstance(warnings.showwarning, _DropDamagedPrograms):
        warnings.showwarning = _DropDamagedPrograms(warnings.showwarning)


@contextlib.contextmanager
def caching_programs() -> Iterator[None]:
    """Use the compilation cache within this block, and leave JAX's settings as they were."""
    settings = _cache_settings()
    before = {name: jax.config.values[name] for name in settings}
    _configure(settings)
    show, has_x64 = warnings.showwarning, jax.config.values["jax_enable_x64"]
    warnings.showwarning = _DropDamagedPrograms(show)
    try:
        with jax.enable_x64(False) if has_x64 else contextlib.nullcontext():
            yield
    finally:
        warnings.showwarning = show
        _configure(before)


class _DropDamagedPrograms:
    """JAX warns of an entry of its cache that it cannot read, but never replaces it."""

    def __init__(self, show: Any) -> None:
        self.show = show

    def __call__(self, message: Any, *more: Any, **named: Any) -> None:
        found = re.match(
            r"Error reading persistent compilation cache entry for '(\w+)'", str(message)
        )
        if not (found and (folder := cache_folder())):
            self.show(message, *more, **named)
            return
        logging.getLogger(__name__).warning(f"A damaged program in {folder} is compiled anew.")
        for entry in Path(folder).glob(f"{found[1]}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()


def start(kind: str, threads: int) -> list[Any]:
    """The devices of a kind. A process keeps the threads that its first use of JAX gave it."""
    ours = "PJRT_NPROC" not in os.environ
    if ours:
        os.environ["PJRT_NPROC"] = str(threads)
    try:
        return devices(kind)
    finally:
        if ours:
            del os.environ["PJRT_NPROC"]


def devices(kind: str) -> list[Any]:
    try:
        return list(jax.local_devices(backend=None if kind == "auto" else kind))
    except RuntimeError:
        extra = "cuda" if kind == "gpu" else kind
        raise UsageError(
            f"device={kind}, but JAX finds no {kind.upper()} here; it has {jax.default_backend()}. "
            f"Use device=auto or, if the machine has one, the '{extra}' "
            f"extra: {install_command(extra)}"
        ) from None


def forget_traces_of_user_code() -> None:
    """Call before tracing any. The first time there is nothing to forget."""
    if next(_times_forgotten):
        jax.clear_caches()


def host_device() -> Any | None:
    """JAX's CPU, or None if `JAX_PLATFORMS` leaves it out."""
    return jax.local_devices(backend="cpu")[0] if "cpu" in backends() else None


def is_cpu(device: Any) -> bool:
    return device.client is backends().get("cpu")


def describe(device: Any) -> str:
    return "cpu" if is_cpu(device) else f"{device.platform} ({device.device_kind})"


def cache_folder() -> str | None:
    """Where compiled programs are kept. None if the cache is turned off or cannot be made."""
    settings = jax.config.values
    if not settings["jax_enable_compilation_cache"]:
        return None
    if (folder := settings["jax_compilation_cache_dir"]) is not None:
        return str(folder)
    with contextlib.suppress(OSError):
        return str(platformdirs.user_cache_path("rlrun", ensure_exists=True) / "compiled")
    return None


def _cache_settings() -> dict[str, Any]:
    """The compilation cache's settings, except those that the user has set."""
    settings: dict[str, Any] = {}
    if jax.config.values["jax_compilation_cache_dir"] is None:
        settings["jax_compilation_cache_dir"] = cache_folder()
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        settings["jax_persistent_cache_min_compile_time_secs"] = 0
    return settings


def _configure(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        jax.config.update(name, value)
    if "jax_compilation_cache_dir" in settings:
        compilation_cache.reset_cache()  # JAX looks at that setting only once.
