"""The checks. Each takes a lesson, and raises `RunError` with what went wrong."""

import signal
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from safetensors.numpy import load_file

from rlrun.config import yaml_files
from rlrun.core.clock import Step
from rlrun.core.errors import Interrupted, RunError
from rlrun.envs.compiled import CompiledEnv
from rlrun.envs.tasks.cue import BEST_RETURN, CUES, Cue
from rlrun.loops import compiled, hosted
from rlrun.loops.lanes import Lanes
from rlrun.pipelines import api
from rlrun.pipelines.check import Checker
from rlrun.pipelines.conformance.lesson import Lesson
from rlrun.pipelines.progress import Progress, unwatched
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.sweeps.batch import BatchRunner
from rlrun.pipelines.trained import load
from rlrun.runs.folder import RunFolder
from rlrun.runs.metrics import read_metrics

GOOD_SHARE = 0.95
"""Of the best return."""

BATCH_TOLERANCE = 2e-4
"""A batch adds up in another order."""


def learns_the_probe(lesson: Lesson) -> None:
    score = lesson.reference.eval_return or 0
    _require(score >= GOOD_SHARE * BEST_RETURN, f"Its return is {score:.3g} of {BEST_RETURN:g}.")


def repeats_whatever_the_periods(lesson: Lesson) -> None:
    first = lesson.reference.run_dir
    changes = [
        "eval.every=370",
        "log.every=53",
        "checkpoint.every=610",
        f"run_dir={lesson.new_folder()}",
    ]
    _require_same_tensors(api.train(changes, config=first / "config.yaml").run_dir, first)


def resumes_exactly(lesson: Lesson) -> None:
    whole, stops = lesson.reference, list[Progress]()

    def stop_after_a_third(progress: Progress) -> None:
        if progress.step >= whole.steps // 3 and not stops:
            stops.append(progress)
            signal.raise_signal(signal.SIGTERM)

    try:
        lesson.train(watcher=stop_after_a_third)
    except Interrupted:
        if not stops:
            raise
    stopped = RunFolder(stops[0].run_dir).read_result()
    _require(stopped.status == "interrupted", "The run ended before it could be interrupted.")
    resumed = api.resume(stopped.run_dir)
    for which in ("last", "best"):
        _require_same_tensors(resumed.run_dir, whole.run_dir, which)
    _require(_log(resumed.run_dir) == _log(whole.run_dir), "The resumed run has other metrics.")
    for name in ("status", "steps", "updates", "eval_return", "best_eval_return"):
        _require(
            getattr(resumed, name) == getattr(whole, name), f"The resumed run's {name} differs."
        )


def loads_and_plays(lesson: Lesson) -> None:
    env, agent, cues = Cue(lesson.kind), load(lesson.reference.run_dir), jnp.arange(CUES)
    masks = np.hstack(jax.vmap(env.action_mask)((cues, cues))) if env.spaces.masked else None
    rewards = jax.vmap(env.reward)
    share = rewards(cues, agent.predict(cues, masks)).mean()
    _require(share >= GOOD_SHARE, f"The loaded agent earns {share:.0%} of the best reward.")
    explored = [rewards(cues, agent.sample(cues, masks)) for _ in range(20)]
    _require(np.isfinite(explored).all(), "The loaded agent explores a masked choice.")


def trains_in_a_batch_as_alone(lesson: Lesson) -> None:
    config = lesson.request().config()
    brief = f"train.steps={config.train.warmup + 3 * config.iteration_steps}"
    jobs = [
        [brief, f"seed={seed}", *[f"learner.lr={rate}"] * ("lr" in config.learner)]
        for seed, rate in ((1, 1e-3), (2, 3e-3))
    ]
    lanes = [RunFolder(lesson.new_folder()) for _ in jobs]
    for lane, job in zip(lanes, jobs, strict=True):
        lane.fill(yaml_files.dump(lesson.request(*job).config().to_dict()), {})
    BatchRunner(1, unwatched, StopRequest())([lane.path for lane in lanes])
    for lane, job in zip(lanes, jobs, strict=True):
        batched, alone = lane.read_result(), lesson.train(*job)
        _require(batched.status == "finished", f"The batch failed: {batched.error}")
        _require(batched.updates == alone.updates > 0, "The batch made other updates.")
        _require_same_tensors(lane.path, alone.run_dir, prefix="actor", tolerance=BATCH_TOLERANCE)
    _require(_log(lanes[0].path) != _log(lanes[1].path), "Two seeds gave the same run.")


def stays_on_the_device(lesson: Lesson) -> None:
    setup, devices, _ = Checker()(lesson.request().config())
    assert isinstance(setup.env, CompiledEnv)
    member = compiled.Member(setup.agent, setup.env, np.uint32(0))
    loop = compiled.CompiledLoop(Lanes.on(1, devices), [member], 0, [])
    end = setup.config.round_up(setup.config.train.warmup) + 2 * loop.report_steps
    with jax.transfer_guard("disallow"):
        while loop.step < end:
            loop.advance(end)


def lowers_for_cuda_and_tpu(lesson: Lesson) -> None:
    setup = Checker()(lesson.request().config()).setup
    agent, seed, step = setup.agent, np.uint32(0), Step.at(0)
    program: Any
    arguments: Any
    if isinstance(setup.env, CompiledEnv):
        member = compiled.Member(agent, setup.env, seed)
        state = jax.eval_shape(compiled.initial_state, member)
        program, arguments = compiled.chunk, (compiled.Room(8), step, np.int32(1), member, state)
    else:
        blank = agent.blank_transitions()
        state = jax.eval_shape(hosted.initial_state, agent, seed, step, blank.obs)
        program, arguments = hosted.tick, (agent, seed, step, state, blank.outcome, blank.obs)
    # JAX refuses to export a program with a callback, which would cross to the host at each step.
    jax.export.export(jax.jit(program), platforms=["cuda", "tpu"])(*arguments)


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise RunError(otherwise)


def _require_same_tensors(
    run: Path, other: Path, which: str = "last", prefix: str = "", tolerance: float = 0
) -> None:
    ours, theirs = (load_file(RunFolder(path).checkpoint(which)) for path in (run, other))
    _require(ours.keys() == theirs.keys(), f"The {which} checkpoints hold other tensors.")
    for name in sorted(name for name in ours if name.startswith(prefix)):
        same = ours[name].shape == theirs[name].shape and np.allclose(
            ours[name], theirs[name], rtol=0, atol=tolerance, equal_nan=True
        )
        _require(same, f"{name} differs in the {which} checkpoint.")


def _log(run: Path) -> list[dict[str, Any]]:
    rows = read_metrics(RunFolder(run).metrics_file)
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]
