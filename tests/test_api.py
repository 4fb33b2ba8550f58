import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.config import overrides
from support.helpers import REPO, TINY, assert_same_run, cli, train


def test_every_public_name_exists():
    assert all(getattr(rlrun, name) for name in rlrun.__all__)


def test_a_nested_dict_means_what_overrides_do(tmp_path):
    result = rlrun.train(
        {
            "env": {"name": "cartpole", "num_envs": np.int64(4), "kwargs": {}},
            "preset": "none",
            "run_dir": tmp_path / "a b",
            "model": {"hidden": (16,)},
            "train": {"steps": 4e2, "warmup": 40},
            "buffer": {"capacity": 300, "batch_size": 8},
            "eval": {"episodes": 3, "max_steps": 30},
        }
    )
    assert result.run_dir == tmp_path / "a b"
    assert_same_run(result.run_dir, train(TINY).run_dir)


def test_a_discrete_agent_takes_one_observation_or_a_batch():
    run = train(f"{TINY} policy.eps_end=0.5")
    agent, batch = rlrun.load(run.run_dir), np.random.default_rng(0).normal(size=(4000, 4))
    assert agent.q_values(batch[0]).shape == (2,)
    np.testing.assert_array_equal(agent.predict(batch), agent.q_values(batch).argmax(axis=-1))
    assert isinstance(agent.predict(batch[0].tolist()), np.int64)
    assert set(agent.predict(batch, mask=[False, True])) == {1}
    first, second = agent.sample(batch), agent.sample(batch)
    assert (first != agent.predict(batch)).mean() == pytest.approx(0.25, abs=0.03)
    assert (first != second).any()
    np.testing.assert_array_equal(
        rlrun.load(run.run_dir / "checkpoints/last.safetensors").sample(batch), first
    )

    for wrong, message in [
        (lambda: agent.predict(np.zeros(5)), "declared as Box"),
        (lambda: agent.predict(batch[0], mask=[0, 0]), "no legal choice in dimension 0"),
        (lambda: agent.value(batch[0]), "no critic"),
        (lambda: rlrun.load(run.run_dir, "bets"), "Did you mean 'best'"),
        (lambda: rlrun.load("nowhere"), "not the folder of a run"),
    ]:
        with pytest.raises(rlrun.UsageError, match=message):
            wrong()


@pytest.mark.slow
def test_multi_discrete_values_are_padded_with_minus_infinity():
    agent = rlrun.load(train(f"env=multimatch {TINY} model.dueling=true").run_dir)
    values = agent.q_values(np.zeros(18, int))
    assert np.isfinite(values).sum(axis=1).tolist() == [11, 11] + [2] * 16
    assert np.isneginf(values[2:, 2:]).all()
    # With dueling heads, every dimension's mean is the state's value.
    np.testing.assert_allclose(values[2:, :2].mean(axis=1), values[0].mean(), atol=1e-5)
    np.testing.assert_array_equal(agent.predict(np.zeros(18, int)), values.argmax(axis=1))


@pytest.mark.slow
def test_values_are_taken_as_they_are_and_every_command_gets_them_back():
    Path("shop.py").write_text(
        "from support.gym_envs import Count3\n"
        "class Shop(Count3):\n"
        "    def __init__(self, prices, note):\n"
        "        assert (prices, note) == ({0: 1.5, 'a.b': [None]}, 'it\\'s 0,1'), (prices, note)\n"
        "        super().__init__()\n"
    )
    kwargs = {"prices": {0: np.float32(1.5), "a.b": (None,)}, "note": "it's 0,1"}
    tiny = overrides.single_job(overrides.parse(TINY.split()))
    run = rlrun.train({**tiny, "env": {"name": "gym", "id": "shop:Shop", "kwargs": kwargs}})
    assert cli(f"eval {run.run_dir}").exit_code == 0
    assert rlrun.resume(run.run_dir, {"train.steps": 440}).steps == 440
    assert cli(f"check --config {run.run_dir}/config.yaml algo=mddqn").exit_code == 0
    with pytest.raises(rlrun.UsageError, match="not <built-in function print>"):
        rlrun.train({"env": {"kwargs": {"log": print}}})


LEFT_ALONE = f"""
import os, sys, jax, rlrun
def settings():
    return dict(jax.config.values), list(sys.path), os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE")
rlrun.load  # Importing Flax and Optax defines more of JAX's options.
before = settings()
line = "env=gym env.id=mine:Count3 {TINY} train.steps=4"
rlrun.load(rlrun.train(line).run_dir)
assert settings() == before
assert os.listdir("rlrun/compiled")
rlrun.train(line, tune_process=True)
assert settings()[1:] == (before[1], "false")
assert not jax.config.values["jax_cpu_enable_async_dispatch"]
"""


@pytest.mark.slow
def test_a_callers_process_is_left_as_it_was_unless_it_asks(tmp_path):
    shutil.copy(REPO / "tests/support/gym_envs.py", "mine.py")
    environ = {k: v for k, v in os.environ.items() if not k.startswith(("JAX_", "XLA_PYTHON"))}
    environ["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run([sys.executable, "-P", "-c", LEFT_ALONE], env=environ, check=True)
