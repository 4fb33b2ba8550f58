"""The checks. Each takes a fixture, and raises `RunError` with what went wrong."""

import functools
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import load_file

from rlrun.assembly.build import Setup
from rlrun.config import yaml_files
from rlrun.config.request import Request
from rlrun.conformance.fixture import Fixture
from rlrun.core.clock import Step
from rlrun.core.errors import Interrupted, RunError
from rlrun.envs.python.manager import PythonEnv
from rlrun.inference.loading import open_checkpoint
from rlrun.inference.trained_agent import TrainedAgent
from rlrun.loops import jax_loop, python_steps
from rlrun.loops.run_batch import RunBatch
from rlrun.pipelines.export import export
from rlrun.pipelines.resume import resume
from rlrun.pipelines.train import train
from rlrun.runs.folder import CHECKPOINTS, RunFolder
from rlrun.runs.metrics import read_metrics
from rlrun.sweeps.batch import BatchRunner
from rlrun.system.signals import StopRequest
from rlrun.tasks.cue import BEST_RETURN
from rlrun.training.preflight import Preflight
from rlrun.training.progress import Progress, ignore_progress

PASS_FRACTION = 0.95
"""The fraction of the best possible return that counts as having learnt."""

PLAYED_EPISODES = 60

BATCH_TOLERANCE = 2e-4
"""A batch of runs sums in a different order, so its rounding differs."""


def learns_the_probe(fixture: Fixture) -> None:
    if fixture.probe.spaces.players:  # Its return also depends on the opponent's luck.
        loads_and_plays(fixture)
        return
    score = fixture.reference.eval_return or 0
    _require(score >= PASS_FRACTION * BEST_RETURN, f"Its return is {score:.3g} of {BEST_RETURN:g}.")


def repeats_at_any_logging_interval(fixture: Fixture) -> None:
    first = fixture.reference.run_dir
    changes = [
        "eval.every=370",
        "log.every=53",
        "checkpoint.every=610",
        f"run_dir={fixture.new_folder()}",
    ]
    again = train(Request.of(changes, first / "config.yaml"), ignore_progress)
    _require_same_tensors(again.run_dir, first)


def resumes_exactly(fixture: Fixture) -> None:
    whole, stops = fixture.reference, list[Progress]()

    def stop_after_a_third(progress: Progress) -> None:
        if progress.step >= whole.steps // 3 and not stops:
            stops.append(progress)
            signal.raise_signal(signal.SIGTERM)

    try:
        fixture.train(on_progress=stop_after_a_third)
    except Interrupted:
        if not stops:
            raise
    stopped = RunFolder(stops[0].run_dir).read_result()
    _require(stopped.status == "interrupted", "The run ended before it could be interrupted.")
    resumed = resume(stopped.run_dir, [], ignore_progress)
    for which in CHECKPOINTS:
        _require_same_tensors(resumed.run_dir, whole.run_dir, which)
    _require(_log(resumed.run_dir) == _log(whole.run_dir), "The resumed run has different metrics.")
    for name in ("status", "steps", "updates", "eval_return", "best_eval_return"):
        _require(vars(resumed)[name] == vars(whole)[name], f"The resumed run's {name} differs.")


def loads_and_plays(fixture: Fixture) -> None:
    agent = TrainedAgent(open_checkpoint(fixture.reference.run_dir, "last"))
    fraction = _play(fixture.probe, lambda: agent.episode().predict).mean() / BEST_RETURN
    _require(
        fraction >= PASS_FRACTION, f"The loaded agent earns {fraction:.0%} of the best reward."
    )
    explored = _play(fixture.probe, lambda: agent.episode().sample)
    _require(np.isfinite(explored).all(), "The loaded agent explores a masked choice.")


def _play(probe: Any, new_policy: Callable[[], Any]) -> Any:
    """The returns of a batch of episodes, played as a user's own loop would."""
    order, policies = getattr(probe, "order", (0, 0, 0)), [new_policy(), new_policy()]
    keys = jax.random.split(jax.random.key(0), (1 + len(order), PLAYED_EPISODES))
    returns = np.zeros(PLAYED_EPISODES)
    (state, obs), step = jax.jit(jax.vmap(probe.reset))(keys[0]), jax.jit(jax.vmap(probe.step))
    for player, step_keys in zip(order, keys[1:], strict=True):
        masks = jax.vmap(probe.action_mask)(state) if probe.spaces.masked else None
        action = policies[player](obs, jax.tree.map(np.hstack, masks, is_leaf=_is_tuple))
        state, outcome = step(state, action, step_keys)
        paid = outcome.info["right"] / 2 if probe.spaces.players else outcome.reward
        obs, returns = outcome.next_obs, returns + np.mean(jax.tree.leaves(paid), axis=0)
    return returns


def _is_tuple(node: Any) -> bool:
    return isinstance(node, tuple)


def exports_to_onnx(fixture: Fixture) -> None:
    """The export compares the file with the agent by itself."""
    export(fixture.reference.run_dir, fixture.new_folder() / "agent.onnx", "last")


def trains_in_a_batch_as_alone(fixture: Fixture) -> None:
    config = fixture.request().config()
    brief = f"train.steps={config.train.warmup + 3 * config.iteration_steps}"
    jobs = [
        [brief, f"seed={seed}", *([f"learner.lr={rate}"] if "lr" in config.learner else [])]
        for seed, rate in ((1, 1e-3), (2, 3e-3))
    ]
    folders = [RunFolder(fixture.new_folder()) for _ in jobs]
    for folder, job in zip(folders, jobs, strict=True):
        folder.fill(yaml_files.dump(fixture.request(*job).config().to_dict()), {})
    BatchRunner(1, ignore_progress, StopRequest())([folder.path for folder in folders])
    for folder, job in zip(folders, jobs, strict=True):
        batched, alone = folder.read_result(), fixture.train(*job)
        _require(batched.status == "finished", f"The batch failed: {batched.error}")
        _require(
            batched.updates == alone.updates > 0, "The batch made a different number of updates."
        )
        _require_same_tensors(folder.path, alone.run_dir, prefix="actor", tolerance=BATCH_TOLERANCE)
    _require(_log(folders[0].path) != _log(folders[1].path), "Two seeds gave the same run.")


def stays_on_the_device(fixture: Fixture) -> None:
    checked = Preflight()(fixture.request().config())
    setup, devices = checked.setup, checked.devices
    loop = jax_loop.JaxLoop(RunBatch.on(1, devices), [setup.run_spec(setup.env)], 0, [])
    end = setup.config.round_up(setup.config.train.warmup) + 2 * loop.report_steps
    with jax.transfer_guard("disallow"):
        while loop.step < end:
            loop.advance(end)


def lowers_for_cuda_and_tpu(fixture: Fixture) -> None:
    lowered_for(["cuda", "tpu"], Preflight()(fixture.request().config()).setup)


def lowered_for(platforms: list[str], setup: Setup) -> str:
    """The StableHLO of the program with which an accelerator collects and learns."""
    agent, seed, step = setup.agent, np.uint32(0), Step.at(0)
    program: Any
    arguments: Any
    if not isinstance(setup.env, PythonEnv):
        run = setup.run_spec(setup.env)
        state = jax.eval_shape(jax_loop.initial_state, run)
        program = jax_loop.train_chunk
        arguments = (jax_loop.Chunk(8, learns=True), step, np.int32(8), run, state)
    else:
        blank = agent.blank_transitions()
        state = jax.eval_shape(python_steps.initial_state, agent, seed, step, blank.obs)
        program = functools.partial(python_steps.train_step, learns=True)
        keys = python_steps.Keys(*jax.random.split(jax.random.key(seed)))
        arguments = (agent, keys, step, state, blank.outcome, blank.obs)
    # JAX refuses to export a program with a callback, which would cross to the host at each step.
    exported = jax.export.export(jax.jit(program), platforms=platforms)(*arguments)
    return str(exported.mlir_module())


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise RunError(otherwise)


def _require_same_tensors(
    run: Path, other: Path, which: str = "last", prefix: str = "", tolerance: float = 0
) -> None:
    ours, theirs = (load_file(RunFolder(path).checkpoint(which)) for path in (run, other))
    _require(ours.keys() == theirs.keys(), f"The {which} checkpoints hold different tensors.")
    for name in sorted(name for name in ours if name.startswith(prefix)):
        same = ours[name].shape == theirs[name].shape and np.allclose(
            ours[name], theirs[name], rtol=0, atol=tolerance, equal_nan=True
        )
        _require(same, f"{name} differs in the {which} checkpoint.")


def _log(run: Path) -> list[dict[str, Any]]:
    rows = read_metrics(RunFolder(run).metrics_file)
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]
