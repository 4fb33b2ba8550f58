"""Steps, updates and periods."""

from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from rlrun.runs import checkpoint
from rlrun.runs.checkpoint import Checkpoint
from support.helpers import FROZEN, TINY, metrics, setup_of, tensors, train


def steps_with(run, name):
    return [row["step"] for row in metrics(run) if name in row]


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
def test_sizes_that_divide_nothing(manager):
    run = train(
        f"{TINY} env.manager={manager} env.num_envs=7 train.rollout=3 "
        "train.updates=2 train.steps=1601 "
        "train.warmup=100 buffer.batch_size=1 log.every=500 eval.every=700"
    )
    assert run.steps == 1617  # 77 iterations of 21 steps.
    assert run.updates == 2 * (77 - 4)  # The fifth ends after the warm-up.
    assert steps_with(run.run_dir, "train/eps") == [504, 1008, 1512, 1617]
    assert steps_with(run.run_dir, "eval/return") == [714, 1407, 1617]
    assert Checkpoint(run.run_dir / "checkpoints/last.safetensors").header.step == 1617
    assert tensors(run.run_dir)["training/agent/learner/training/opt_state/0/count"] == run.updates


def test_updates_share_an_iterations_steps_evenly():
    agent = setup_of(f"{TINY} env.num_envs=7 train.updates=3").agent
    clocks = [agent.update_keys(jax.random.key(0), Step.at(14), index).step for index in range(3)]
    assert [(int(clock.low), int(clock.span)) for clock in clocks] == [(10, 3), (12, 2), (14, 2)]


@pytest.mark.slow
def test_a_learning_rate_of_zero_freezes_the_model():
    short, long = (train(f"{TINY} {FROZEN} train.steps={steps}").run_dir for steps in (4, 400))
    np.testing.assert_equal(tensors(short, prefix="actor"), tensors(long, prefix="actor"))


def test_stop_return_ends_the_run_at_that_evaluation():
    run = train(f"{TINY} eval.every=100 train.stop_return=1")
    assert (run.status, run.steps) == ("finished", 100)
    assert rlrun.resume(run.run_dir).steps == 100
    assert rlrun.resume(run.run_dir, ["train.stop_return=null"]).steps == 400


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_a_run_goes_on_past_2_to_the_32_steps(manager):
    line = (
        f"{TINY} env.manager={manager} log.every=100 policy.eps_end=0 "
        f"policy.eps_decay_steps={2**33} learner.lr_decay_steps=null"
    )
    path = Path(train(line).run_dir, "checkpoints/last.safetensors")
    header = Checkpoint(path).header
    header.step = 2**32 - 200
    checkpoint.save(path, header, tensors(path.parents[1]))
    run = rlrun.resume(path.parents[1], [f"train.steps={2**32 + 200}"])
    assert (run.steps, run.updates) == (2**32 + 200, 90 + 100)
    late = [row for row in metrics(run.run_dir) if row["step"] > 400 and "train/eps" in row]
    assert [row["step"] - 2**32 for row in late] == [-196, -96, 4, 104, 200]
    assert [row["train/eps"] for row in late] == pytest.approx([0.5] * 5)
