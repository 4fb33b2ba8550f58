"""Finding the runs under a folder, and reading their settings and results."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from rlrun.compat.configs import comparable
from rlrun.config import nested
from rlrun.config.schema import WITHOUT_EFFECT
from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result


class Run(NamedTuple):
    settings: nested.Tree
    seed: int
    result: Result


def find_runs(top: Path) -> Iterator[Path]:
    found = False
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if {"config.yaml", "result.json"} <= set(names):
            found, subfolders[:] = True, []
            yield Path(folder)
    if not found:
        raise UsageError(f"There is no run in {top}.")


def read_run(path: Path) -> Run:
    folder = RunFolder.existing(path)
    try:
        # A stored config is plain YAML, and OmegaConf would take seconds over a large sweep.
        config = nested.flatten(
            comparable(yaml.load(folder.config_file.read_bytes(), yaml.CSafeLoader))
        )
    except (yaml.YAMLError, AttributeError, TypeError) as error:
        raise UsageError(f"{folder.config_file} is not a run's config: {error}") from None
    ignored = (*WITHOUT_EFFECT, "seed", "run_dir")
    settings = {key: value for key, value in config.items() if not nested.is_under(key, ignored)}
    return Run(settings, config.get("seed", 0), folder.read_result())
