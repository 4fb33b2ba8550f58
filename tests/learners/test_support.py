"""C51's support, where its ends are not given."""

import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.ops.targets import categorical_range
from support.helpers import approx, tensors, train

LINE = (
    "env=gym env.manager=jax env._target_=support.return_envs:ThreeSteps algo=c51 learner.atoms=21 "
    "model.hidden=[16] learner.gamma=1 learner.lr=0.02 learner.target_every=200 train.steps=4000 "
    "train.warmup=40 buffer.capacity=300 buffer.batch_size=16 policy.eps_end=0.5 eval.episodes=0 "
    "log.tensorboard=false"
)


def paying(base, bonus):
    return f"{LINE} +env.kwargs={{base:{base},bonus:{bonus}}}"


def q_values(run):
    return np.reshape([rlrun.load(run.run_dir).q_values(obs) for obs in range(3)], (3, 2))


def test_the_range_holds_a_rare_target_and_leaves_out_thin_tails():
    values = jnp.array([[-9.0, 0, 1, 9], [50, 50, 50, 50]])
    probs = jnp.array([[0.01, 0.48, 0.5, 0.01], [0.25] * 4])
    assert categorical_range(values[:1], probs[:1], 0.02) == (0, 1)
    assert categorical_range(values, probs, 0.02) == (0, 50)


@pytest.mark.slow
@pytest.mark.parametrize(("base", "bonus"), [(1000.0, 1000.0), (-3e6, 1e6), (-1e-7, 3e-7)])
def test_the_values_are_right_for_returns_of_any_size_and_sign(base, bonus):
    expected = base + bonus * np.arange(2) + (base + bonus) * np.array([[2], [1], [0]])
    np.testing.assert_allclose(q_values(train(paying(base, bonus))), expected, atol=0.2 * bonus)


def test_rewards_that_are_all_zero_have_values_of_zero():
    assert not q_values(train(f"{paying(0.0, 0.0)} train.steps=200")).any()


def test_an_end_that_is_given_stays():
    run = train(f"{paying(100.0, 100.0)} learner.v_max=250")
    ends = tensors(run.run_dir, prefix="actor/params/support")
    assert (ends["actor/params/support/low"], ends["actor/params/support/high"]) == (100, 250)
    assert q_values(run)[2] == approx([100, 200], abs=5)


@pytest.mark.slow
@pytest.mark.parametrize("ends", ["", "learner.v_min=0 learner.v_max=900"])
def test_a_warm_start_keeps_the_support(ends):
    line = f"{paying(100.0, 100.0)} train.steps=200"
    source = train(f"{line} {ends}")
    started = train(f"{line} init.from={source.run_dir} train.steps=40")
    np.testing.assert_array_equal(q_values(started), q_values(source))
