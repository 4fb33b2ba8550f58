import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from support.batches import batch_of
from support.helpers import (
    assert_same_state,
    jax_env,
    metrics,
    setup_of,
    tensors,
    train,
    train_until,
)

pytestmark = pytest.mark.slow

SMALL = "model.hidden=[16] env.num_envs=2 train.steps=400 log.every=100 log.tensorboard=false"


def test_the_bonus_is_added_to_the_reward_and_fades_for_what_is_familiar():
    icm = setup_of(
        f"{jax_env('Cue')} addon=icm addon.scale=2 addon.lr=0.01 model.hidden=[16]"
    ).agent.addons[0]
    familiar, novel = (
        batch_of([0, 1], [0, 1], [1, 0], [5, 5]),
        batch_of([0, 2], [2, 0], [2, 2], [5, 5]),
    )
    state, rewrite = (
        icm.init(jax.random.key(0)),
        jax.jit(lambda state, batch: icm.rewrite(state, batch, Step.at(0))),
    )
    assert (rewrite(state, familiar)[1].window.reward > 5.5).all()
    for _ in range(300):
        state, rewritten, _ = rewrite(state, familiar)
    np.testing.assert_allclose(rewritten.window.reward, 5, atol=0.02)
    assert (rewrite(state, novel)[1].window.reward > 5.2).all()


@pytest.mark.parametrize(
    ("algo", "kind"), [("dqn train.warmup=40", "masked"), ("onppo train.rollout=20", "continuous")]
)
def test_the_bonus_changes_the_learners_gradient_and_not_the_reports(algo, kind):
    line = f"{jax_env('Unpaid')} +env.kwargs.kind={kind} algo={algo} {SMALL}"
    plain, control, curious = (
        train(f"{line} {more}").run_dir
        for more in ("", "addon=icm addon.scale=0", "addon=icm addon.scale=1")
    )
    moments = [name for name in tensors(plain) if "/learner/" in name and "/mu/" in name]
    for name in moments:  # Adam's first moment is a running mean of the gradient.
        np.testing.assert_allclose(tensors(control)[name], tensors(plain)[name], atol=1e-5)
    assert (
        max(np.abs(tensors(curious)[name] - tensors(plain)[name]).max() for name in moments) > 1e-3
    )
    assert {row.get("train/return", 0) for row in metrics(curious)} == {0}

    stopped = train_until(f"{line} addon=icm addon.scale=1", 200)
    rlrun.resume(stopped)
    assert_same_state(stopped, curious)
