"""Settings of the whole process, which rlrun changes only where it has been allowed to.

The command line and a sweep's workers allow it. A program that calls `rlrun.train` does not, unless
it passes `tune_process=True`.
"""

import ctypes
import gc
import os
import platform
import resource
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

KEPT_BYTES = 2**30
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.

_may_tune = ContextVar("may_tune", default=False)


@contextmanager
def tuning_allowed() -> Iterator[None]:
    """Within this block, rlrun may change process-wide settings. They stay changed after it."""
    token = _may_tune.set(True)
    try:
        yield
    finally:
        _may_tune.reset(token)


def may_tune() -> bool:
    return _may_tune.get()


@contextmanager
def rare_garbage_collection() -> Iterator[None]:
    """Run the garbage collector rarely. It is meant to wrap a whole command.

    Importing JAX and tracing make a million long-lived objects, which the collector would scan
    again and again, and once more at exit.
    """
    gc.set_threshold(10_000)
    try:
        yield
    finally:
        gc.freeze()


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Around large imports: the garbage collector skips what they make, now and later."""
    was_enabled, modules = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if was_enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """Keep freed blocks for the next compiled call, in place of handing them back to the system.

    XLA on a CPU allocates its scratch memory anew for each call. With images that is so large that
    glibc maps fresh pages each time, and their faults take a third of an update.
    """
    set_by_user = any(name.startswith(("MALLOC_MMAP_", "MALLOC_TRIM_")) for name in os.environ)
    if not may_tune() or set_by_user or platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # If the first call fails, the second alone would map fresh pages even for small blocks.
    if mallopt(M_MMAP_THRESHOLD, KEPT_BYTES):
        mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def start_ffmpeg_without_forking() -> None:
    """By default imageio forks to start it, which is unsafe once JAX has threads."""
    os.environ.setdefault("IMAGEIO_FFMPEG_NO_PREVENT_SIGINT", "1")


@contextmanager
def environ_defaults(defaults: Mapping[str, str]) -> Iterator[None]:
    """Within this block, the environment variables that are not set have these values."""
    added = {name: value for name, value in defaults.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


@contextmanager
def running_a_job(working_dir: str) -> Iterator[None]:
    """Set up a launcher's process, which rlrun may tune but which may start in another folder."""
    os.chdir(working_dir)
    with tuning_allowed():
        yield
