"""Finding the runs under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from rlrun.core.errors import UsageError


def find_runs(top: Path) -> Iterator[Path]:
    found, visited = False, set[str]()
    above = set(top.resolve().parents)
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if (real := os.path.realpath(folder)) in visited:  # Links may lead round in a circle.
            subfolders[:] = []
            continue
        visited.add(real)
        if {"config.yaml", "result.json"} <= set(names):
            found, subfolders[:] = True, []
            yield Path(folder)
        # A link to a folder above the top would lead to runs that the user did not ask for.
        links = [Path(folder, name) for name in subfolders if os.path.islink(f"{folder}/{name}")]
        upwards = {link.name for link in links if link.resolve() in above}
        subfolders[:] = [name for name in subfolders if name not in upwards]
    if not found:
        raise UsageError(f"There is no run in {top}.")
