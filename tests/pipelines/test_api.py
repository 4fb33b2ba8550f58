import numpy as np
import pytest

import rlrun
from support.helpers import TINY, assert_same_run, train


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


def test_multi_discrete_values_are_padded_with_minus_infinity():
    agent = rlrun.load(train(f"env=multimatch {TINY} model.dueling=true").run_dir)
    values = agent.q_values(np.zeros(18, int))
    assert np.isfinite(values).sum(axis=1).tolist() == [11, 11] + [2] * 16
    assert np.isneginf(values[2:, 2:]).all()
    # With dueling heads, every dimension's mean is the state's value.
    np.testing.assert_allclose(values[2:, :2].mean(axis=1), values[0].mean(), atol=1e-5)
    np.testing.assert_array_equal(agent.predict(np.zeros(18, int)), values.argmax(axis=1))
