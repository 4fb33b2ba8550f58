"""Finding the runs under a folder, and reading their settings and results."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from rlrun.compat.configs import comparable
from rlrun.config import nested
from rlrun.config.schema import WITHOUT_EFFECT
from rlrun.config.yaml_files import read_within_limits
from rlrun.core.errors import UsageError
from rlrun.runs.folder import RunFolder
from rlrun.runs.result import Result

log = logging.getLogger(__name__)


class Run(NamedTuple):
    settings: nested.Tree
    seed: int
    result: Result


def find_runs(top: Path) -> Iterator[Path]:
    found, visited = False, set[str]()
    above = set(top.resolve().parents)
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if (real := os.path.realpath(folder)) in visited:  # Links may lead round in a circle.
            subfolders[:] = []
            continue
        visited.add(real)
        # A link to a folder above the top would lead to runs that the user did not ask for.
        subfolders[:] = [s for s in subfolders if Path(folder, s).resolve() not in above]
        if {"config.yaml", "result.json"} <= set(names):
            found, subfolders[:] = True, []
            yield Path(folder)
    if not found:
        raise UsageError(f"There is no run in {top}.")


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """Those that are not damaged."""
    runs, errors = [], []
    for path in paths:
        try:
            runs.append(_read_run(path))
        except UsageError as error:
            errors.append(f"{path} is left out. {error}")
    if not runs:
        raise UsageError("\n".join(errors))
    for message in errors:
        log.warning(message)
    return runs


def _read_run(path: Path) -> Run:
    folder = RunFolder.existing(path)
    try:
        # A stored config is plain YAML, and OmegaConf would take seconds over a large sweep.
        stored = yaml.load(read_within_limits(folder.config_file), yaml.CSafeLoader)
        config = nested.flatten_config(comparable(msgspec.to_builtins(stored)))
        seed = int(config.get("seed", 0))
    except (yaml.YAMLError, OSError, AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{folder.config_file} is not a run's config: {error}") from None
    ignored = (*WITHOUT_EFFECT, "seed", "run_dir")
    settings = {key: value for key, value in config.items() if not nested.is_under(key, ignored)}
    return Run(settings, seed, folder.read_result())
