"""Each agent that has its own return learns in its own scale."""

import numpy as np
import pytest

import rlrun
from rlrun.ops.moments import Moments
from support.helpers import approx, setup_of, tensors, train

pytestmark = pytest.mark.extras

WAGES = (
    "env=gym env.manager=jax env._target_=support.shift_envs:Wages model.hidden=[32] "
    "learner.lr=0.01 eval.episodes=50 log.tensorboard=false"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "algo=mappo train.rollout=16 learner.epochs=2 learner.minibatches=2 train.steps=2560",
        "algo=idqn learner.huber_delta=1 buffer=prioritized train.warmup=100 train.steps=800",
    ],
    ids=["mappo", "idqn"],
)
def test_one_agents_units_change_nothing_that_is_learnt(line):
    # By a power of 2, so that the rounding is the same too.
    alike, unlike = (train(f"{WAGES} {line} +env.kwargs.staff={x}").run_dir for x in (1.0, 1024.0))
    assert rlrun.evaluate(unlike).agent_returns == {"temp": 1, "staff": 1024}
    ours, theirs = (tensors(run, prefix="actor/params") for run in (unlike, alike))
    for name in ours:
        if name.endswith("value_moments/mean"):
            assert (ours[name] / theirs[name]).tolist() == approx([1, 1024], rel=1e-3)
        elif "value_moments" not in name:
            np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3, err_msg=name)


def test_each_agent_has_its_own_munchausen_temperature():
    learner = setup_of(f"{WAGES} algo=idqn learner.munchausen=true").agent.learner
    moments = Moments(np.zeros(2), np.array([1, 1e6]), np.ones(2))
    assert learner.soft_policy({"value_moments": moments}, None).temperature.tolist() == approx(
        [0.03, 30]
    )
