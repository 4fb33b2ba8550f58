"""The cores and the memory that this process may use."""

import os
import sys
from pathlib import Path
from typing import Any

import psutil


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_memory(device: Any) -> int:
    """In bytes, on one of JAX's devices."""
    if stats := device.memory_stats():
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    return free_host_memory()


def free_host_memory() -> int:
    # A container's limit does not show in the machine's figures.
    limit_file = Path("/sys/fs/cgroup/memory.max")
    limit = limit_file.read_text().strip() if limit_file.exists() else "max"
    available = int(psutil.virtual_memory().available)
    return min(available, int(limit)) if limit.isdigit() else available
