"""A bad number stops the run where it arose, and spoils no checkpoint."""

import numpy as np
import pytest

import rlrun
from rlrun.runs.checkpoint import Checkpoint
from support.helpers import TINY, agent_and_state, history, jax_env, result_of, tensors, train


def last_step(folder):
    return Checkpoint(folder / "checkpoints/last.safetensors").header.step


@pytest.mark.slow
@pytest.mark.parametrize("manager", ["jax", "base"])
@pytest.mark.parametrize("source", ["observation", "reward"])
def test_a_bad_number_from_the_env(tmp_path, manager, source):
    line = (
        f"{jax_env('Spoiled')} +env.kwargs.what={source} env.manager={manager} "
        f"{TINY} checkpoint.every=80"
    )
    with pytest.raises(rlrun.RunError, match=f"NaN or infinite {source} at step 200"):
        train(f"{line} run_dir=run")
    assert result_of("run")["status"] == "failed"
    assert source in result_of("run")["error"]
    assert last_step(tmp_path / "run") == 160
    assert all(np.isfinite(tensor).all() for tensor in tensors("run").values())


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_a_loss_that_diverges(tmp_path, manager):
    with pytest.raises(rlrun.RunError, match=r"loss became NaN or infinite at step 48\b"):
        train(f"{TINY} env.manager={manager} learner.lr=1e30 checkpoint.every=40 run_dir=run")
    assert last_step(tmp_path / "run") == 40


VANISHING = f"env=gym env.manager=jax env._target_=support.nan_ends:Vanishing {TINY}"


@pytest.mark.slow
def test_a_nan_that_ends_a_compiled_envs_episode_is_stored_as_the_observation_before():
    run = train(VANISHING)
    assert run.eval_return == 3
    assert all(np.isfinite(tensor).all() for tensor in tensors(run.run_dir).values())
    steps = history(agent_and_state(run.run_dir)[1].buffer)
    for after in steps.next_obs.value.values():
        assert set(after[steps.terminated, 0]) == {2}


def test_a_nan_at_a_time_limit_is_a_fault_as_its_value_is_needed():
    with pytest.raises(rlrun.RunError, match="NaN or infinite observation at step 12"):
        train(f"{VANISHING} +env.kwargs.terminates=false")


def test_a_bad_number_in_an_evaluation():
    line = (
        f"{jax_env('Spoiled')} +env.kwargs.what=reward +env.kwargs.at=1e6 "
        f"+eval.env.kwargs.at=5 {TINY}"
    )
    with pytest.raises(rlrun.RunError, match="infinite reward in the evaluation at step 400"):
        train(line)


@pytest.mark.slow
def test_an_empty_mask_in_a_compiled_env():
    with pytest.raises(
        rlrun.RunError, match=r"mask of env \d leaves no legal choice in dimension 1"
    ):
        train(f"{jax_env('Spoiled')} +env.kwargs.what=mask {TINY}")
