"""A run's command, versions and device: enough to tell whether it can be reproduced exactly."""

import datetime
import functools
import importlib.metadata
import os
import platform
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from rlrun.runs.files import FORMAT_VERSION

PACKAGES = ("rlrun", "jax", "jaxlib", "flax", "optax", "numpy", "gymnasium", "hydra-core")


def describe(
    arguments: Sequence[str], overrides: Mapping[str, Any] | None, device: str, threads: int | None
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "command": command(arguments),
        "overrides": overrides,
        "working_dir": os.getcwd(),
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": device,
        "threads": threads,
        "versions": versions(),
        "git": _git(),
    }


def command(arguments: Sequence[str]) -> str:
    return shlex.join(["rlrun", *arguments])


@functools.cache
def versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in PACKAGES}
    return {"python": platform.python_version(), **packages}


def _git() -> dict[str, Any] | None:
    """The commit of the current folder, and whether tracked files differ from it."""

    def ask(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=True
        ).stdout

    try:
        commit = ask("rev-parse", "HEAD").strip()
        return {
            "commit": commit,
            "dirty": bool(ask("status", "--porcelain", "--untracked-files=no")),
        }
    except (OSError, subprocess.CalledProcessError):
        return None
