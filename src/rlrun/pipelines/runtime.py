"""Starting JAX: the device, its threads and memory, and the compilation cache."""

import contextlib
import ctypes
import math
import os
import platform
from typing import Any

import jax
import platformdirs

from rlrun.config.build import Setup
from rlrun.core.errors import UsageError
from rlrun.core.importing import install_command
from rlrun.loops.traces import is_own_code

SMALL_UPDATE = 1e7
"""Multiplications in a batch's widest layer below which more threads cost more than they gain."""

TINY_UPDATE = 3e5
"""The same in one gradient step, below which a core is faster with runs under one `vmap`."""

KEPT_BYTES = 2**30
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def prepare() -> None:
    """Call before anything touches a device. What the user has set stays as it is."""
    # By default each process takes most of a GPU's memory, and the next run finds none.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("rlrun", ensure_exists=True)
            jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    # The loops wait for each result at once, so handing it to another thread only costs time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def threads_for(setup: Setup, cores: int) -> int:
    return setup.config.threads or (1 if _multiplications(setup) < SMALL_UPDATE else cores)


def gains_from_mapping(setup: Setup) -> bool:
    """On a CPU. Others' code is of unknown size, and may not be fit for `vmap`."""
    config = setup.config
    in_one_step = _multiplications(setup) / config.learner.get("minibatches", 1)
    return (
        bool(in_one_step < TINY_UPDATE)
        and config.train.stop_return is None  # A run that has stopped would still be computed.
        and is_own_code((setup.agent, setup.env, setup.eval_env))
    )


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


def keep_scratch_memory() -> None:
    """Keep freed blocks for the next dispatch, in place of handing them back to the system.

    XLA on a CPU allocates its scratch anew for each dispatch. With images that is so large that
    glibc maps fresh pages each time, and their faults take a third of an update.
    """
    theirs = any(name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_")) for name in os.environ)
    if theirs or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Where the first is refused, the second alone would make even small blocks fresh pages.
    if mallopt(M_MMAP_THRESHOLD, KEPT_BYTES):
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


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


def describe(device: Any) -> str:
    return "cpu" if device.platform == "cpu" else f"{device.platform} ({device.device_kind})"


def sees_images(setup: Setup) -> bool:
    return any(getattr(leaf.space, "is_image", False) for leaf in setup.agent.spaces.leaves)


def _multiplications(setup: Setup) -> float:
    config = setup.config
    if sees_images(setup):
        return math.inf
    batch = max(config.buffer.get("batch_size", config.iteration_steps), config.env.num_envs)
    return float(batch * max(config.model.get("hidden") or [1]) ** 2)
