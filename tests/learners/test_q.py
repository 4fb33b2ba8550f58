import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from support.batches import batch_of, with_table
from support.helpers import TINY, jax_env, setup_of

from rlrun.core.clock import Step


def learner_of(line=""):
    return setup_of(f"{jax_env('Cue')} {TINY} learner.gamma=0.5 {line}").agent.learner


@pytest.mark.parametrize("double", [False, True])
def test_the_loss_agrees_with_rlax(double):
    random = np.random.default_rng(0)
    online, target = random.normal(size=(2, 3, 1, 3)).astype(np.float32)
    obs, action, after = random.integers(3, size=(3, 32))
    reward, ended = random.normal(size=32), random.random(32) < 0.3
    learner = with_table(learner_of(f"learner.double={double}"))
    batch = batch_of(obs, action, after, reward, terminated=ended)
    loss, _ = learner.loss(online, batch, learner.goals(online, target, batch))
    picker = online if double else target
    errors = jax.vmap(rlax.double_q_learning)(
        online[obs, 0], action, reward, 0.5 * ~ended, target[after, 0], picker[after, 0]
    )
    assert loss == pytest.approx(rlax.l2_loss(errors).mean(), rel=1e-5)


@pytest.mark.parametrize("double", [False, True])
def test_the_target_ignores_a_masked_action(double):
    values = np.float32([[[100, 1, -5]]])
    batch = batch_of([0], [0], [0], [0], next_mask=[[[False, True, True]]])
    assert with_table(learner_of(f"learner.double={double}")).goals(values, values, batch).item() == 0.5


@pytest.mark.parametrize(("algo", "expected"), [("dqn", 0.5 * 1**2), ("mddqn", 0.5 * (3**2 + 1**2) / 2)])
def test_dqn_has_one_td_error_and_mddqn_one_for_each_head(algo, expected):
    learner = with_table(learner_of(f"+env.kwargs.kind=masked algo={algo}"))
    # The second head has two choices, so its 99s are padding. Goals: 1 + 0.5 * [4, 2].
    values = np.float32([[[0, 4, 1, 1], [2, 0, 99, 99]], [[0, 0, 0, 0], [0, 3, 99, 99]]])
    batch = batch_of([1], [[0, 1]], [0], [1])
    assert learner.loss(values, batch, learner.goals(values, values, batch))[0] == expected


def test_a_huber_loss_is_linear_beyond_its_delta():
    learner, values = with_table(learner_of("learner.huber_delta=2")), np.zeros((1, 1, 3), np.float32)
    assert learner.loss(values, batch_of([0], [0], [0], [0]), jnp.array([[10.0]]))[0] == 2 * (10 - 1)


@pytest.mark.parametrize(("span", "expected"), [(1, 0), (2, 0.25), (12, 1 - 0.75**2)])
def test_the_target_moves_by_tau_for_each_period_passed(span, expected):
    learner = learner_of("learner.tau=0.25 learner.target_every=10")
    assert learner.follow(jnp.zeros(1), jnp.ones(1), Step.at(8).after(span)).item() == pytest.approx(expected)


def test_the_learning_rate_decays_to_its_floor_and_is_adams_first_step():
    learner = learner_of("learner.lr=0.1 learner.lr_decay_steps=100 learner.lr_floor=0.2")
    zero = jnp.zeros(1)
    steps = [learner.descend(zero, learner.init_moments(zero), zero + 7, Step.at(n))[0].item() for n in (0, 50, 999)]
    assert steps == pytest.approx([-0.1, -0.06, -0.02], rel=1e-4)


def test_gradients_are_clipped_by_their_joint_norm():
    learner, zero = learner_of("learner.max_grad_norm=1"), jnp.zeros(2)
    _, moments = learner.descend(zero, learner.init_moments(zero), jnp.array([30.0, 40]), Step.at(0))
    np.testing.assert_allclose(moments.mu, [0.06, 0.08], rtol=1e-5)
