"""The one training pipeline: advance a loop, and do what is due, until every run has ended."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rlrun.config.build import Setup
from rlrun.core.errors import Interrupted, RunError, UsageError, blame
from rlrun.envs.compiled import CompiledEnv
from rlrun.loops.compiled import CompiledLoop, Member
from rlrun.loops.evaluation import CompiledEvaluator, Evaluator, HostedEvaluator, Plan
from rlrun.loops.hosted import HostedLoop
from rlrun.loops.lanes import Lanes
from rlrun.loops.training import Loop
from rlrun.pipelines import runtime
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.tracker import Tracker

Trackers = Mapping[int, Tracker]


def drive(
    setups: Sequence[Setup], trackers: Trackers, devices: Sequence[Any], stop: StopRequest
) -> None:
    """Train the lanes that have a tracker, all from the same step. The others only fill the batch.

    How each run ended is left in its tracker.
    """
    lanes = Lanes.on(len(setups), devices)
    try:
        for tracker in trackers.values():
            tracker.begin(runtime.describe(devices[0]))
        with jax.default_device(devices[0]), contextlib.ExitStack() as stack:
            loop = _open_loop(setups, trackers, lanes, stack)
            evaluator = stack.enter_context(
                contextlib.closing(open_evaluator(setups, lanes, stop.check))
            )
            _train(loop, evaluator, trackers, stop)
    except KeyboardInterrupt:
        for tracker in _running(trackers).values():
            tracker.set_status("interrupted")
        raise
    except Exception as error:
        for tracker in _running(trackers).values():
            tracker.fail(_as_run_error(error))


def open_evaluator(
    setups: Sequence[Setup], lanes: Lanes, heartbeat: Callable[[], None]
) -> Evaluator:
    first, wanted = setups[0], setups[0].config.eval
    plan = Plan(wanted.episodes, wanted.max_steps, wanted.deterministic)
    if isinstance(first.eval_env, CompiledEnv):
        return CompiledEvaluator(lanes, [_member(setup, setup.eval_env) for setup in setups], plan)
    return HostedEvaluator(
        first.agent, first.config.seed, first.eval_env, plan, wanted.num_envs, heartbeat
    )


def _train(loop: Loop, evaluator: Evaluator, trackers: Trackers, stop: StopRequest) -> None:
    try:
        while True:
            _do_duties(loop, evaluator, trackers)
            if not _running(trackers):
                return
            stop.check()
            _advance(loop, _running(trackers))
    except (Interrupted, RunError, UsageError) as error:
        # The state is whole: signals are answered between steps, and a failed step is not stored.
        actors = loop.actors()
        for lane, tracker in _running(trackers).items():
            with _failing_alone(tracker, cause=error):
                tracker.save(loop.snapshot(lane), actors[lane])
                if isinstance(error, Interrupted):
                    tracker.set_status("interrupted")
        if not isinstance(error, Interrupted):
            raise


def _advance(loop: Loop, running: Trackers) -> None:
    began = time.perf_counter()
    try:
        loop.advance(min(tracker.next_duty() for tracker in running.values()))
    finally:
        reports = loop.take_reports()
        seconds = time.perf_counter() - began
        for lane, tracker in running.items() if reports else ():
            with _failing_alone(tracker):
                tracker.absorb(reports[lane], loop.report_steps, seconds)


def _do_duties(loop: Loop, evaluator: Evaluator, trackers: Trackers) -> None:
    running = _running(trackers)
    for tracker in running.values():
        if tracker.log_is_due():
            tracker.write_log()
    needs_actors = any(
        tracker.eval_is_due() or tracker.save_is_due() for tracker in running.values()
    )
    actors = loop.actors() if needs_actors else []
    tallies = evaluator(actors, loop.step) if any(t.eval_is_due() for t in running.values()) else []
    for lane, tracker in running.items():
        with _failing_alone(tracker):
            if tracker.eval_is_due():
                tracker.record_evaluation(tallies[lane], actors[lane])
            if tracker.log_is_due():  # The evaluation has ended the run early.
                tracker.write_log()
            if tracker.save_is_due():
                tracker.save(loop.snapshot(lane), actors[lane])
                tracker.set_status("finished" if tracker.is_complete else "running")
            else:
                tracker.report()


def _open_loop(
    setups: Sequence[Setup], trackers: Trackers, lanes: Lanes, stack: contextlib.ExitStack
) -> Loop:
    first, some = setups[0], next(iter(trackers.values()))
    checkpoints = [trackers.get(lane, some).saved for lane in range(len(setups))]
    restores = [saved.fill for saved in checkpoints if saved]
    loop: Loop
    if isinstance(first.env, CompiledEnv):
        began = time.perf_counter()
        loop = CompiledLoop(
            lanes, [_member(setup, setup.env) for setup in setups], some.step, restores
        )
    else:
        pool = stack.enter_context(contextlib.closing(first.env.open(first.agent.num_envs)))
        began = time.perf_counter()
        restore = restores[0] if restores else None
        loop = HostedLoop(
            lanes.devices[0], first.agent, first.config.seed, pool, some.step, restore
        )
    for tracker in trackers.values():
        tracker.result.compile_s += time.perf_counter() - began
    return loop


def _member(setup: Setup, env: Any) -> Member:
    return Member(setup.agent, env, np.uint32(setup.config.seed))


def _running(trackers: Trackers) -> dict[int, Tracker]:
    return {lane: tracker for lane, tracker in trackers.items() if tracker.is_running}


@contextlib.contextmanager
def _failing_alone(tracker: Tracker, cause: BaseException | None = None) -> Iterator[None]:
    """A failure within ends this run, and no other lane. An earlier `cause` is told first."""
    try:
        yield
    except (RunError, OSError) as error:
        failure = _as_run_error(error)
        if isinstance(cause, Exception):
            failure = RunError(f"{cause}\nThen: {failure}", getattr(cause, "trace", ""))
        tracker.fail(failure)


def _as_run_error(error: Exception) -> RunError:
    if isinstance(error, RunError):
        return error
    if isinstance(error, UsageError | OSError):
        return RunError(str(error))
    return blame("Training", error)
