"""What every algorithm must do. A new file in conf/algo is tested here with no further work."""

import functools
import shlex

import jax
import numpy as np
import pytest

import rlrun
from rlrun.config import yaml_files
from rlrun.core.clock import Step
from rlrun.loops import compiled, hosted
from rlrun.pipelines.check import Checker
from rlrun.pipelines.progress import unwatched
from rlrun.pipelines.signals import StopRequest
from rlrun.pipelines.sweeps.batch import BatchRunner
from rlrun.runs.folder import RunFolder
from support.conformance import ALGOS, kinds_of, lesson
from support.helpers import (
    assert_same_run,
    assert_same_state,
    config_of,
    metrics,
    result_of,
    setup_of,
    tensors,
    train,
    train_until,
)

LOOPS = {"compiled": "env.manager=jax", "hosted": "env.manager=base"}


def cases(every_kind=False, loops=LOOPS):
    """Tests of one algorithm go to one process, where they share its compiled programs."""
    return [
        pytest.param(algo, kind, loop, marks=pytest.mark.xdist_group(algo))
        for algo in ALGOS
        for kind in (kinds_of(algo) if every_kind else kinds_of(algo)[-1:])
        for loop in loops
    ]


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """The line that teaches an algorithm the probe, and the run that it gives."""

    @functools.cache
    def trained(algo, kind, loop):
        line = f"{lesson(algo, kind, tmp_path_factory.mktemp('lesson'))} {LOOPS[loop]}"
        return line, train(f"{line} run_dir={tmp_path_factory.mktemp('reference')}")

    return trained


@pytest.mark.parametrize(("algo", "kind", "loop"), cases(every_kind=True))
def test_learns_the_probe(reference, algo, kind, loop):
    assert reference(algo, kind, loop)[1].eval_return >= 2.85


@pytest.mark.parametrize(("algo", "kind", "loop"), cases())
def test_resumes_exactly(reference, algo, kind, loop):
    line, whole = reference(algo, kind, loop)
    stopped = train_until(line, whole.steps // 3)
    assert result_of(stopped)["status"] == "interrupted"
    assert 0 < result_of(stopped)["steps"] < whole.steps
    rlrun.resume(stopped)
    assert_same_run(stopped, whole.run_dir)


@pytest.mark.parametrize(("algo", "kind", "loop"), cases())
def test_repeats_from_its_config_whatever_the_periods(reference, algo, kind, loop):
    _, first = reference(algo, kind, loop)
    periods = ["eval.every=370", "log.every=53", "checkpoint.every=610"]
    assert_same_state(
        rlrun.train(periods, config=first.run_dir / "config.yaml").run_dir, first.run_dir
    )


@pytest.mark.parametrize(("algo", "kind", "loop"), cases(loops=["compiled"]))
def test_a_loaded_agent_plays_the_probe(reference, algo, kind, loop):
    line, run = reference(algo, kind, loop)
    env, agent = setup_of(line).env.env, rlrun.load(run.run_dir)
    masks = (
        np.array([np.concatenate(env.action_mask((cue, 0))) for cue in range(3)])
        if kind == "masked"
        else None
    )

    def rewards(actions):
        return [env.step((cue, 0), actions[cue], jax.random.key(0))[1].reward for cue in range(3)]

    assert np.mean(rewards(agent.predict(np.arange(3), masks))) >= 0.95
    assert all(np.isfinite(rewards(agent.sample(np.arange(3), masks))).all() for _ in range(20))


@pytest.mark.parametrize(("algo", "kind", "loop"), cases(loops=["compiled"]))
def test_a_run_in_a_batch_equals_that_run_alone(reference, tmp_path, algo, kind, loop):
    line, _ = reference(algo, kind, loop)
    config = config_of(line)
    brief = f"{line} train.steps={config.train.warmup + 3 * config.iteration_steps}"
    jobs = [f"{brief} seed=1 learner.lr=1e-3", f"{brief} seed=2 learner.lr=3e-3"]
    folders = [RunFolder(tmp_path / str(number)) for number in range(2)]
    for folder, job in zip(folders, jobs, strict=True):
        folder.fill(yaml_files.dump(config_of(job).to_dict()), {})
    BatchRunner(1, unwatched, StopRequest())([folder.path for folder in folders])
    for folder, job in zip(folders, jobs, strict=True):
        alone = rlrun.train(shlex.split(job)).run_dir
        assert result_of(folder.path)["updates"] == result_of(alone)["updates"] > 0
        for name, tensor in tensors(alone, prefix="actor").items():
            np.testing.assert_allclose(tensors(folder.path)[name], tensor, atol=2e-4, err_msg=name)
    assert metrics(folders[0].path) != metrics(folders[1].path)


@pytest.mark.parametrize(("algo", "kind", "loop"), cases())
def test_lowers_for_cuda_and_tpu(reference, algo, kind, loop):
    setup = Checker()(config_of(reference(algo, kind, loop)[0])).setup
    seed, step = np.uint32(0), Step.at(0)
    if loop == "compiled":
        member = compiled.Member(setup.agent, setup.env, seed)
        state = jax.eval_shape(compiled.initial_state, member)
        program, arguments = compiled.chunk, (compiled.Room(8), step, np.int32(1), member, state)
    else:
        blank = setup.agent.blank_transitions()
        state = jax.eval_shape(hosted.initial_state, setup.agent, seed, step, blank.obs)
        program, arguments = (
            hosted.tick,
            (setup.agent, seed, step, state, rlrun.Outcome(*blank[3:]), blank.obs),
        )
    exported = jax.export.export(jax.jit(program), platforms=["cuda", "tpu"])(*arguments)
    assert exported.platforms == ("cuda", "tpu")
    assert "callback" not in exported.mlir_module()
