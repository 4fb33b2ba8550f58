"""The cores and the memory that this process may use."""

import contextlib
import resource
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import loky
import psutil

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Within the process's affinity, as Slurm sets it, and a container's CPU quota."""
    return int(loky.cpu_count())


def free_memory(device: Any) -> int:
    """In bytes, on one of JAX's devices."""
    if stats := device.memory_stats():
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    return free_host_memory()


def free_host_memory() -> int:
    """A container's or a job's limit does not show in the machine's figures."""
    used = psutil.Process().memory_info().rss
    limits = (max(limit - used, 0) for limit in _memory_limits())
    return min([int(psutil.virtual_memory().available), *limits, *_left_under_ulimit()])


def _left_under_ulimit() -> Iterator[int]:
    used = psutil.Process().memory_info()
    for kind, name in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield max(limit - getattr(used, name, used.rss), 0)  # macOS has no `data`.


def _memory_limits() -> Iterator[int]:
    """Those of this process's control group and of each above it, in version 2 or 1."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for each in (relative := Path(group.lstrip("/")), *relative.parents):
            with contextlib.suppress(OSError, ValueError):  # It has no such limit.
                yield int((CGROUPS / controllers / each / name).read_text())
