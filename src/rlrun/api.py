"""The functions of the Python interface."""

import logging
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, overload

from rlrun.assembly.env_objects import PassedEnv, factory_of
from rlrun.assembly.hooks import check_callback
from rlrun.config import overrides as parser
from rlrun.config import yaml_files
from rlrun.config.interpolation import resolve
from rlrun.config.request import Request
from rlrun.core import nested
from rlrun.core.errors import UsageError, warn_once
from rlrun.inference.function_policy import Function
from rlrun.inference.loading import open_to_deploy
from rlrun.inference.policies import PolicySource
from rlrun.inference.scores import Evaluation
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.pipelines import evaluate as evaluation
from rlrun.pipelines.evaluate import Options
from rlrun.pipelines.export import export as export_pipeline
from rlrun.pipelines.resume import resume as resume_pipeline
from rlrun.pipelines.train import train as train_pipeline
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.folder import RunFolder, checkpoint_at
from rlrun.runs.result import Estimate, Result
from rlrun.system import process, program, runtime
from rlrun.system.importing import passing, restoring_import_path
from rlrun.training.progress_bar import progress_bar
from rlrun.training.resuming import Consent

Overrides = Sequence[str] | Mapping[str, Any]
Vary = Sequence[str] | Mapping[str, Iterable[Any]]
PathLike = str | os.PathLike[str]


def train(
    overrides: Overrides = (),
    *,
    env: Any = None,
    callbacks: Sequence[Any] = (),
    config: PathLike | None = None,
    config_dir: PathLike | None = None,
    progress: bool | None = None,
    tune_process: bool = False,
) -> Result:
    """Train one run, as `rlrun train` does.

    Args:
        overrides: A list of `key=value` texts, or a dict of values with nested or dotted keys.
        env: A class or a function that makes a Gymnasium env or a JAX env. It gets `env.kwargs`.
        callbacks: Functions, which get the `Run` after each evaluation, or objects with any of
            `on_start`, `on_log`, `on_evaluation`, `on_checkpoint` and `on_end`.
        config: A whole or partial config file, to which the overrides apply.
        config_dir: A folder with more options of the config groups.
        progress: Show a progress bar. By default there is one on a terminal and in a notebook.
        tune_process: Let rlrun set the allocators and JAX's dispatch mode for the rest of the
            process, as the command line does. Python envs and images then train faster.

    Returns:
        How the run ended, and its folder.

    Raises:
        UsageError: For a mistake in the config.
        RunError: If the run fails.
        Interrupted: After a signal, once the run is saved.
    """
    with _in_callers_process(tune_process) as stack:
        folders = [Path(config_dir)] if config_dir else []
        request = Request.of(_split(overrides), Path(config) if config else None, folders)
        callbacks = _checked(callbacks)
        if env is not None:
            passed = PassedEnv.of(env, request.env_kwargs)
            request = request.with_env(passed.keys)
            stack.enter_context(passing(passed.name, passed.factory))
            passed.warn_unless_importable()
        result = train_pipeline(request, stack.enter_context(progress_bar(progress)), callbacks)
    return _with_warnings_logged(result)


def resume(
    run_dir: PathLike,
    overrides: Overrides = (),
    *,
    env: Any = None,
    callbacks: Sequence[Any] = (),
    progress: bool | None = None,
    tune_process: bool = False,
    trust: bool = False,
    allow_gaps: bool = False,
) -> Result:
    """Continue one run, as `rlrun resume` does. It returns and raises as `train` does.

    Args:
        run_dir: The run's folder.
        overrides: Changes that leave the steps already trained as they are, such as `train.steps`.
        env: What was passed to `train`.
        callbacks: As for `train`. Those that were passed to it are not stored with the run.
        progress: As for `train`.
        tune_process: As for `train`.
        trust: As for `load`.
        allow_gaps: Go on although `metrics.jsonl` has lost lines.
    """
    with _in_callers_process(tune_process) as stack:
        if env is not None:
            stored = yaml_files.read(RunFolder.existing(Path(run_dir)).config_file).get("env", {})
            if stored.get("name") != "gym":
                raise UsageError(f"This run goes on in env={stored.get('name')}. Drop env=.")
            stack.enter_context(passing(stored["_target_"] or stored["id"], factory_of(env)))
        consent, bar = Consent(trust, allow_gaps), stack.enter_context(progress_bar(progress))
        result = resume_pipeline(
            Path(run_dir), _split(overrides), bar, consent, _checked(callbacks)
        )
    return _with_warnings_logged(result)


@overload
def evaluate(
    path: PathLike | None = ..., overrides: Overrides = ..., *, data: PathLike, **options: Any
) -> Estimate: ...


@overload
def evaluate(
    path: PathLike | None = ..., overrides: Overrides = ..., *, data: None = ..., **options: Any
) -> Evaluation: ...


def evaluate(  # type: ignore[misc]
    path: PathLike | None = None,
    overrides: Overrides = (),
    *,
    env: Any = None,
    episodes: int | None = None,
    checkpoint: str = "chosen",
    policy: Function | None = None,
    against: Function | PathLike | None = None,
    vary: Vary = (),
    trace: PathLike | None = None,
    video: PathLike | None = None,
    render: bool = False,
    data: PathLike | None = None,
    config_dir: PathLike | None = None,
    trust: bool = False,
) -> Evaluation | Estimate:
    """Evaluate a trained agent or a function, as `rlrun eval` does.

    Args:
        path: A run's folder, or a checkpoint's own file. With `policy` it only gives the env.
        overrides: Changes to `env`, `eval`, `limits`, `seed` or `device`.
        env: As for `train`: the run's env again, or another with the same spaces.
        episodes: By default the run's own, and at least 100 with `against` or `vary`.
        checkpoint: As for `load`.
        policy: In place of a trained agent: `random`, a function, or its name as `module:function`.
        against: Another such policy or a run, which plays the same episodes.
        vary: Values to evaluate in all combinations, as `{key: [a, b]}` or as `key=a,b` texts.
        trace: A `.csv` file to write, with a row for each step.
        video: A `.gif` or `.mp4` file to write, with one episode.
        render: Show the env as it is played.
        data: Logs from which to estimate the return, in place of playing.
        config_dir: As for `train`.
        trust: As for `load`.

    Returns:
        An `Evaluation`, or with `data` an `Estimate`.
    """
    with _in_callers_process(tune=False) as stack:
        folders = [Path(config_dir)] if config_dir else []
        source = PolicySource(_path(path), policy, checkpoint, folders, trust)
        job = _evaluation_job(source, overrides, env, episodes, stack)
        options = Options(against, _parsed(vary), _path(trace), _path(video), render)
        if data is not None:
            return evaluation.estimate(source, job, os.fspath(data), options)
        return evaluation.evaluate(source, job, options)[0]


def report(
    path: PathLike,
    out: PathLike,
    overrides: Overrides = (),
    *,
    env: Any = None,
    episodes: int | None = None,
    checkpoint: str = "chosen",
    against: Function | PathLike = "random",
    vary: Vary = (),
    config_dir: PathLike | None = None,
    trust: bool = False,
) -> Evaluation:
    """Write one page on a run, as `rlrun report` does.

    Args:
        path: A run's folder.
        out: The `.html` file to write.
        overrides: As for `evaluate`.
        env: As for `evaluate`.
        episodes: As for `evaluate`.
        checkpoint: As for `load`.
        against: As for `evaluate`.
        vary: As for `evaluate`.
        config_dir: As for `train`.
        trust: As for `load`.

    Returns:
        The evaluation that the page shows.
    """
    from rlrun.pipelines.report import report as report_pipeline  # Matplotlib is slow to import.

    with _in_callers_process(tune=False) as stack:
        folders = [Path(config_dir)] if config_dir else []
        source = PolicySource(Path(path), None, checkpoint, folders, trust)
        job = _evaluation_job(source, overrides, env, episodes, stack)
        return report_pipeline(source, job, Options(against, _parsed(vary)), Path(out)).evaluation


def export(
    path: PathLike, out: PathLike, checkpoint: str = "chosen", *, trust: bool = False
) -> None:
    """Write a trained agent as an ONNX file, as `rlrun export` does. It needs no env.

    Args:
        path: A run's folder, or a checkpoint's own file.
        out: The file to write.
        checkpoint: As for `load`.
        trust: As for `load`.
    """
    program.unload_if_crowded()
    with restoring_import_path():
        export_pipeline(Path(path), Path(out), checkpoint, trust)


def load(
    path: PathLike, checkpoint: str = "chosen", *, seed: int | None = None, trust: bool = False
) -> TrainedAgent:
    """Load a trained agent, which needs no env.

    Args:
        path: A run's folder, or a checkpoint's own file.
        checkpoint: Which of a folder's checkpoints: `chosen`, `last` or `best`.
        seed: For the agent's `sample`. By default it is the run's.
        trust: Run whatever code it names, though it is someone else's. This is remembered.
    """
    program.unload_if_crowded()
    with restoring_import_path():
        return TrainedAgent(open_to_deploy(Path(path), checkpoint, trust), seed)


@contextmanager
def _in_callers_process(tune: bool) -> Iterator[ExitStack]:
    program.unload_if_crowded()
    warn_once.cache_clear()
    tuning = process.tuning_allowed() if tune else runtime.caching_programs()
    with restoring_import_path(), tuning, ExitStack() as stack:
        yield stack


def _evaluation_job(
    source: PolicySource, overrides: Overrides, env: Any, episodes: int | None, stack: ExitStack
) -> parser.Job:
    job = parser.single_job(parser.parse(_split(overrides)))
    job |= {} if episodes is None else {"eval.episodes": episodes}
    if env is None:
        return job
    stored = {"name": None, "id": None, "_target_": None}
    if source.path:
        stored = Checkpoint(checkpoint_at(source.path, source.checkpoint)).header.config["env"]
    is_own = stored["name"] == "gym"
    kwargs = resolve({"env": stored})["env"]["kwargs"] if is_own else {}
    passed = PassedEnv.of(env, kwargs | nested.nest(job).get("env", {}).get("kwargs", {}))
    stack.enter_context(passing(passed.name, passed.factory))
    if passed.name in (stored["id"], stored["_target_"]):
        return job
    blank = {"env.id": None, "env._target_": None, "env.manager": "auto"}
    return (blank if is_own else {"env": "gym"}) | passed.keys | job


def _parsed(vary: Vary) -> list[parser.Override]:
    if not isinstance(vary, Mapping):
        return parser.parse(_split(vary))
    return [
        parser.Override(key, tuple(parser.plain(list(values))), is_sweep=True)
        for key, values in vary.items()
    ]


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _checked(callbacks: Any) -> list[Any]:
    listed = callbacks if isinstance(callbacks, Sequence) else [callbacks]
    for callback in listed:
        if isinstance(callback, type | str):
            raise UsageError(
                f"A callback must be a function or an object, not {callback!r}. A name goes into "
                "the overrides, as in callbacks=[module:function]."
            )
    return [check_callback(callback) for callback in listed]


def _with_warnings_logged(result: Result) -> Result:
    for warning in result.warnings:
        logging.getLogger(__name__).warning(f"Warning: {warning['message']}")
    return result


def _split(overrides: Overrides) -> Overrides:
    return shlex.split(overrides) if isinstance(overrides, str) else overrides
