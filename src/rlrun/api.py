"""`rlrun.train`, `rlrun.resume` and `rlrun.load`."""

import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlrun.config.request import Request
from rlrun.inference.loading import open_checkpoint
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.pipelines.resume import resume as resume_pipeline
from rlrun.pipelines.train import train as train_pipeline
from rlrun.runs.result import Result
from rlrun.system import process, runtime
from rlrun.system.importing import restoring_import_path
from rlrun.training.progress import ignore_progress
from rlrun.training.resuming import Consent

Overrides = Sequence[str] | Mapping[str, Any]
PathLike = str | os.PathLike[str]


def train(
    overrides: Overrides = (),
    *,
    config: PathLike | None = None,
    config_dir: PathLike | None = None,
    tune_process: bool = False,
) -> Result:
    """Train one run, as `rlrun train` does, but with no display.

    Args:
        overrides: A list of `key=value` texts, or a dict of values with nested or dotted keys.
        config: A whole or partial config file, to which the overrides apply.
        config_dir: A folder with more options of the config groups.
        tune_process: Let rlrun set the allocators and JAX's dispatch mode for the rest of the
            process, as the command line does. Python envs and images then train faster.

    Returns:
        How the run ended, and its folder.

    Raises:
        UsageError: For a mistake in the config.
        RunError: If the run fails.
        Interrupted: After a signal, once the run is saved.
    """
    with _in_callers_process(tune_process):
        folders = [Path(config_dir)] if config_dir else []
        request = Request.of(_split(overrides), Path(config) if config else None, folders)
        return _with_warnings_logged(train_pipeline(request, ignore_progress))


def resume(
    run_dir: PathLike,
    overrides: Overrides = (),
    *,
    tune_process: bool = False,
    trust: bool = False,
    allow_gaps: bool = False,
) -> Result:
    """Continue one run, as `rlrun resume` does. It returns and raises as `train` does.

    Args:
        run_dir: The run's folder.
        overrides: Changes that leave the steps already trained as they are, such as `train.steps`.
        tune_process: As for `train`.
        trust: As for `load`.
        allow_gaps: Go on although `metrics.jsonl` has lost lines.
    """
    with _in_callers_process(tune_process):
        consent = Consent(trust, allow_gaps)
        result = resume_pipeline(Path(run_dir), _split(overrides), ignore_progress, consent)
        return _with_warnings_logged(result)


def load(
    path: PathLike, checkpoint: str = "last", *, seed: int | None = None, trust: bool = False
) -> TrainedAgent:
    """Load a trained agent, which needs no env.

    Args:
        path: A run's folder, or a checkpoint's own file.
        checkpoint: Which of a folder's checkpoints: `last` or `best`.
        seed: For the agent's `sample`. By default it is the run's.
        trust: Run whatever code it names, though it is someone else's. This is remembered.
    """
    with restoring_import_path():
        return TrainedAgent(open_checkpoint(Path(path), checkpoint, trust, env=False), seed)


@contextmanager
def _in_callers_process(tune: bool) -> Iterator[None]:
    with restoring_import_path(), process.tuning_allowed() if tune else runtime.caching_programs():
        yield


def _with_warnings_logged(result: Result) -> Result:
    for warning in result.warnings:
        logging.getLogger(__name__).warning(f"Warning: {warning['message']}")
    return result


def _split(overrides: Overrides) -> Overrides:
    return shlex.split(overrides) if isinstance(overrides, str) else overrides
