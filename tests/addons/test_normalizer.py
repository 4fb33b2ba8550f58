import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.types import Obs
from support.batches import batch_of
from support.helpers import (
    TINY,
    agent_and_state,
    cli,
    history,
    jax_env,
    metrics,
    setup_of,
    tensors,
    train,
)


def test_statistics_are_saved_with_the_agent_and_frozen_after_training():
    line = (
        f"{jax_env('Count3')} {TINY} train.steps=360 env.normalize_obs=true "
        "env.normalize_reward=true"
    )
    run = train(f"{line} learner.gamma=0.5 eval.every=100")
    agent, state = agent_and_state(run.run_dir)
    (moments,) = state.actor.obs_moments.values()
    assert (moments.mean.item(), moments.variance.item(), moments.samples) == pytest.approx(
        (11, 2 / 3, 360), rel=1e-4
    )
    assert state.normalizer.returns.variance == pytest.approx(np.var([1, 1.5, 1.75]), rel=1e-4)

    # The buffer and the reports keep the env's own numbers.
    assert set(history(state.buffer).reward) == {1}
    assert run.eval_return == metrics(run.run_dir)[-2]["train/return"] == 3

    expected = agent.learner.forward(state.learner.params, Obs(np.float32([[1 / (2 / 3) ** 0.5]])))[
        0, 0
    ]
    before = tensors(run.run_dir)
    assert cli(f"eval {run.run_dir}").exit_code == 0
    np.testing.assert_equal(tensors(run.run_dir), before)
    for which in ("last", "best"):
        loaded = rlrun.load(run.run_dir, which)
        loaded.predict(np.full((100, 1), 1e6))
        np.testing.assert_allclose(loaded.q_values([12]), expected, rtol=1e-3)


def test_the_learner_sees_scaled_and_clipped_rewards():
    normalizer = setup_of(
        f"{jax_env('Cue')} env.normalize_reward=true env.clip_reward=1.5"
    ).agent.normalizer
    state = normalizer.init(1)
    state = state._replace(returns=state.returns._replace(variance=jax.numpy.float32(16)))
    batch = normalizer.batch(state, batch_of([0] * 3, [0] * 3, [0] * 3, [2, -100, 0]))
    assert batch.window.reward[:, 0].tolist() == [0.5, -1.5, 0]
