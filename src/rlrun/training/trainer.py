"""The trainer: advance a loop, then log, evaluate and save as is due, until every run has ended."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rlrun.actor import Deployed
from rlrun.assembly.build import Setup
from rlrun.assembly.checks import state_shapes
from rlrun.core.errors import Interrupted, RunError, UsageError, blame
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.workers import WorkerPool
from rlrun.inference.evaluation import open_evaluator
from rlrun.loops.common import Loop
from rlrun.loops.evaluation import EpisodeStats
from rlrun.loops.evaluators import Episodes, Evaluator, Play
from rlrun.loops.jax_loop import JaxLoop
from rlrun.loops.python_loop import PythonLoop
from rlrun.loops.run_batch import RunBatch
from rlrun.loops.worker_loop import WorkerLoop
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.result import Result
from rlrun.spaces.entities import sizes_of, with_advice_on_picks, with_room
from rlrun.spaces.sets import TooManyRows
from rlrun.system import runtime
from rlrun.system.signals import StopRequest
from rlrun.training import evaluating, intervals
from rlrun.training.preflight import Preflight
from rlrun.training.run import TrainingRun

log = logging.getLogger(__name__)

Runs = Mapping[int, TrainingRun]
"""The runs, by their index in the batch."""


def train_alone(run: TrainingRun, devices: Sequence[Any], stop: StopRequest) -> Result:
    """Train one run to its end. Raises if it did not get there."""
    run.on_warning = log.warning
    train_batch([run.setup], {0: run}, devices, stop)
    if run.error:
        raise run.error
    if stop.received and run.result.status == "interrupted":
        raise Interrupted(stop.received)
    return run.result


def train_batch(
    setups: Sequence[Setup], runs: Runs, devices: Sequence[Any], stop: StopRequest
) -> None:
    """Train `runs`, all from the same step. The other setups only pad the batch.

    How each run ended is left in its `result` and its `error`.
    """
    config = setups[0].config
    batch = RunBatch.on(len(setups), devices, config.devices, config.deterministic)
    try:
        for run in runs.values():
            run.begin(runtime.describe(devices[0]))
        while True:
            try:
                with jax.default_device(devices[0]):
                    return _open_and_train(setups, runs, batch, devices, stop)
            except TooManyRows as error:  # Only a Python env has such sets, and it trains alone.
                (run,) = runs.values()
                setups = [_make_room(run, error)]
    except KeyboardInterrupt:
        for run in _running(runs).values():
            run.set_status("interrupted")
        raise
    except Exception as error:
        for run in _running(runs).values():
            run.fail(with_advice_on_picks(_as_run_error(error), run.setup.agent.spaces))
    finally:
        for run in runs.values():
            run.log.close(run.result.status)


def _open_and_train(
    setups: Sequence[Setup], runs: Runs, batch: RunBatch, devices: Sequence[Any], stop: StopRequest
) -> None:
    with contextlib.ExitStack() as stack:
        loop = _open_loop(setups, runs, batch, stack)
        # After the loop, so that its program compiles while the runs train.
        start_time, deployed = time.perf_counter(), state_shapes(setups[0].agent).deployed
        evaluator = open_evaluator(setups, devices, deployed, stop.check)
        stack.callback(evaluator.close)
        loop.wait_until_compiled()
        for run in runs.values():
            run.result.compile_s += time.perf_counter() - start_time
        _train(loop, evaluator, runs, len(setups), stop)


def _make_room(run: TrainingRun, error: TooManyRows) -> Setup:
    """The run has been saved before the step that did not fit, and resumes from there."""
    rows = sizes_of(with_room(run.setup.agent.spaces, error.sizes, spare=2))
    log.info(f"At step {run.step:,}: {error} The run compiles larger ones.")
    config = dataclasses.replace(run.config, run_dir=None)
    run.setup = Preflight()(config, run.folder, rows=rows).setup
    if (last := run.folder.checkpoint("last")).exists():
        run.saved = Checkpoint(last)
    return run.setup


def _train(loop: Loop, evaluator: Evaluator, runs: Runs, width: int, stop: StopRequest) -> None:
    deployed = functools.lru_cache(maxsize=1)(lambda step: loop.deployed())
    for index, run in runs.items():
        is_new = not hasattr(run, "deployed")
        run.deployed = lambda index=index: deployed(loop.step)[index]  # type: ignore[misc]
        if is_new:
            run.callbacks.notify("on_start")
    try:
        while True:
            _do_what_is_due(loop, evaluator, _running(runs), lambda: deployed(loop.step))
            if not _running(runs):
                return
            stop.check()
            # A callback may have stopped its run after the evaluation's turn.
            if not any(run.is_complete for run in _running(runs).values()):
                _set_multipliers(loop, _running(runs), width)
                deployed.cache_clear()  # A view of the state would keep it from being donated.
                _advance(loop, _running(runs))
    except (Interrupted, RunError, UsageError) as error:
        # Safe to save: signals are handled between steps, and a failed step is not stored.
        for index, run in _running(runs).items():
            with _isolating_failure(run, cause=error):
                if isinstance(error, Interrupted):
                    run.checkpoint(loop.snapshot(index), run.deployed())
                    run.set_status("interrupted")
                else:
                    run.save(loop.snapshot(index), run.deployed())
        if not isinstance(error, Interrupted):
            raise


def _set_multipliers(loop: Loop, runs: Runs, width: int) -> None:
    any_run = next(iter(runs.values()))
    if keys := any_run.setup.agent.spaces.costs:
        by_run = (runs.get(index, any_run).counters.multipliers for index in range(width))
        loop.set_multipliers([np.array([own[k].value for k in keys], np.float32) for own in by_run])


def _advance(loop: Loop, runs: Runs) -> None:
    start_time = time.perf_counter()
    try:
        loop.advance(min(intervals.next_stop(run.step, run.config) for run in runs.values()))
    finally:
        reports = loop.take_reports()
        seconds = time.perf_counter() - start_time
        for index, run in runs.items():
            run.result.train_s += seconds
            if reports:
                with _isolating_failure(run):
                    run.record_reports(reports[index], loop.report_steps)


def _do_what_is_due(
    loop: Loop, evaluator: Evaluator, runs: Runs, deployed: Callable[[], list[Deployed]]
) -> None:
    candidates: dict[int, dict[str, Deployed]] = {}

    @functools.cache  # The runs of a batch play together, whichever of them asks first.
    def play_all(name: str, episodes: Episodes) -> list[EpisodeStats]:
        models = [candidates.get(n, {}).get(name, last) for n, last in enumerate(deployed())]
        return evaluator(models, loop.step, episodes)

    def player(index: int, name: str = "last") -> Play:
        return lambda episodes: play_all(name, episodes)[index]

    @contextlib.contextmanager
    def saving_on_failure(index: int) -> Iterator[None]:
        """A fault in the evaluation's env must not cost the steps since the last checkpoint."""
        try:
            yield
        except RunError:
            with contextlib.suppress(RunError, OSError):
                runs[index].save(loop.snapshot(index), runs[index].deployed())
            raise

    for run in runs.values():
        if run.log_is_due():
            run.write_log()
    if all(run.step >= run.config.total_steps for run in runs.values()):
        loop.close_envs()  # Only one of this env may be able to exist.
    for index, run in runs.items():
        with _isolating_failure(run), saving_on_failure(index):
            evaluating.measure_what_is_due(run, player(index), evaluator.close)
            if run.log_is_due():  # The evaluation has ended the run early.
                run.write_log()
            if run.choice_is_due():
                candidates[index] = evaluating.candidates(run)
            if run.estimate_is_due():
                run.save(loop.snapshot(index), run.deployed())  # In case the memory runs out.
                evaluating.estimate_from_logs(run)
    for index, run in _running(runs).items():
        with _isolating_failure(run):
            if own := candidates.get(index):
                with saving_on_failure(index):
                    evaluating.hand_over(run, own, {name: player(index, name) for name in own})
            run.check_health()
            if run.save_is_due():
                _save(run, loop.snapshot(index))
            else:
                run.report_progress()


def _save(run: TrainingRun, snapshot: dict[str, Any]) -> None:
    is_open = run.eval_is_due() or run.choice_is_due() or run.estimate_is_due()
    ends = run.is_complete and not is_open
    run.checkpoint(snapshot, run.deployed())
    if ends:
        run.callbacks.notify("on_end")
    if run.callbacks.error:
        raise run.callbacks.error
    run.set_status("finished" if ends else "running")


def _open_loop(
    setups: Sequence[Setup], runs: Runs, batch: RunBatch, stack: contextlib.ExitStack
) -> Loop:
    first, any_run = setups[0], next(iter(runs.values()))
    checkpoints = [runs.get(index, any_run).saved for index in range(len(setups))]
    restores = [saved.fill for saved in checkpoints if saved]
    loop: Loop
    if not isinstance(first.env, PythonEnv):
        start_time = time.perf_counter()
        specs = [setup.run_spec(setup.env) for setup in setups]
        loop = JaxLoop(batch, specs, any_run.step, restores)
    else:
        envs = first.env.open_to_train(first.agent.num_envs)
        stack.callback(envs.close)
        start_time = time.perf_counter()
        restore = restores[0] if restores else None
        loop = (WorkerLoop if isinstance(envs, WorkerPool) else PythonLoop)(
            batch, first.agent, first.config.seed, envs, any_run.step, restore, first.env
        )
    for run in runs.values():
        run.result.compile_s += time.perf_counter() - start_time
    return loop


def _running(runs: Runs) -> dict[int, TrainingRun]:
    return {index: run for index, run in runs.items() if run.is_running}


@contextlib.contextmanager
def _isolating_failure(run: TrainingRun, cause: BaseException | None = None) -> Iterator[None]:
    """An error in this block fails this run only. An earlier `cause` is reported first."""
    try:
        yield
    except (RunError, OSError) as error:
        failure = _as_run_error(error)
        if isinstance(cause, Exception):
            trace = cause.trace if isinstance(cause, RunError) else ""
            failure = RunError(f"{cause}\nThen: {failure}", trace)
        run.fail(failure)


def _as_run_error(error: Exception) -> RunError:
    if isinstance(error, RunError):
        return error
    if isinstance(error, UsageError | OSError):
        return RunError(str(error))
    return blame("Training", error)
