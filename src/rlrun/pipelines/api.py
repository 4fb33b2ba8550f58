"""`rlrun.train` and `rlrun.resume`."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rlrun.config import nested
from rlrun.config.overrides import as_text
from rlrun.pipelines import resume as resuming
from rlrun.pipelines import train as training
from rlrun.pipelines.progress import unwatched
from rlrun.pipelines.request import Request
from rlrun.runs.result import Result

Overrides = Sequence[str] | Mapping[str, Any]
PathLike = str | os.PathLike[str]


def train(
    overrides: Overrides = (), *, config: PathLike | None = None, config_dir: PathLike | None = None
) -> Result:
    """Train one run, as `rlrun train` does, and return its result.

    `overrides` is a list of `key=value` texts, or a nested dict. Raises `UsageError` for a mistake
    in the config, `RunError` if the run fails, and `Interrupted` after a signal.
    """
    folders = [Path(config_dir)] if config_dir else []
    return training.train(
        Request.of(_texts(overrides), Path(config) if config else None, folders), unwatched
    )


def resume(run_dir: PathLike, overrides: Overrides = ()) -> Result:
    """Continue one run, as `rlrun resume` does, and return its result."""
    return resuming.resume(Path(run_dir), _texts(overrides), unwatched)


def _texts(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [as_text(key, value) for key, value in nested.flatten(overrides).items()]
    return shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
