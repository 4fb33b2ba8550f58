import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from scipy.special import logsumexp

from rlrun.core.clock import Step
from rlrun.ops.targets import categorical_projection
from support.batches import batch_of, learner_of, with_table
from support.helpers import approx

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
OBS, ACTION, AFTER = RANDOM.integers(3, size=(3, 32))
REWARD, ENDED = RANDOM.normal(size=32).astype(np.float32), RANDOM.random(32) < 0.3
BATCH, DISCOUNT = batch_of(OBS, ACTION, AFTER, REWARD, terminated=ENDED), np.float32(0.5 * ~ENDED)


def loss_of(line, online, target, batch=BATCH, kind="discrete"):
    learner = with_table(learner_of(f"learner.gamma=0.5 {line}", kind))
    transition = learner.n_step_transition(batch)
    targets = learner.targets(online, target, transition, KEY)
    return learner.loss(online, transition, targets, batch.weight, KEY)


def tables(*atoms):
    return np.random.default_rng(1).normal(size=(2, 3, 1, 3, *atoms)).astype(np.float32)


@pytest.mark.parametrize("double", [False, True])
def test_q_learning_agrees_with_rlax(double):
    online, target = tables()
    picker = online if double else target
    errors = jax.vmap(rlax.double_q_learning)(
        online[OBS, 0], ACTION, REWARD, DISCOUNT, target[AFTER, 0], picker[AFTER, 0]
    )
    weights = RANDOM.random(32)
    loss, feedback = loss_of(
        f"learner.double={double}", online, target, BATCH._replace(weight=weights)
    )
    assert loss == approx((weights * rlax.l2_loss(errors)).mean(), rel=1e-5)
    np.testing.assert_allclose(feedback.errors, np.abs(errors), atol=1e-6)


def test_c51_agrees_with_rlax():
    (online, target), support = tables(7), jnp.linspace(-2, 2, 7)
    picks = (jax.nn.softmax(online) * support).sum(-1)
    losses = jax.vmap(rlax.categorical_double_q_learning, (None, 0, 0, 0, 0, None, 0, 0))(
        support,
        online[OBS, 0],
        ACTION,
        REWARD,
        DISCOUNT,
        support,
        target[AFTER, 0],
        picks[AFTER, 0],
    )
    line = "algo=c51 learner.atoms=7 learner.v_min=-2 learner.v_max=2"
    assert loss_of(line, online, target)[0] == approx(losses.mean(), rel=1e-5)


def test_quantile_regression_agrees_with_rlax():
    online, target = tables(5)
    ours, theirs = (table[:, 0].swapaxes(1, 2) for table in (online, target))
    losses = jax.vmap(rlax.quantile_q_learning, (0, None, 0, 0, 0, 0, 0, None))(
        ours[OBS],
        (jnp.arange(5) + 0.5) / 5,
        ACTION,
        REWARD,
        DISCOUNT,
        ours[AFTER],
        theirs[AFTER],
        1.0,
    )
    assert loss_of("algo=qrdqn learner.atoms=5", online, target)[0] == approx(
        losses.mean(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, 1], [0, 0.2, 0.8]),
        ([-9, 9, 9], [0.2, 0, 0.8]),
        ([-0.5, 0.25, 0], [0.1, 0.825, 0.075]),
    ],
    ids=["on an atom", "beyond the support", "between atoms"],
)
def test_a_projection_keeps_all_the_mass(values, expected):
    projected = categorical_projection(
        jnp.array(values, float), jnp.array([0.2, 0.3, 0.5]), jnp.array([-1.0, 0, 1])
    )
    np.testing.assert_allclose(projected, expected, atol=1e-6)


MASKED = batch_of([0], [0], [1], [0], next_mask=[[[False, True, True]]])


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("learner.double=false", 0.5),
        ("learner.double=true", 0.5),
        ("algo=sql learner.alpha=2", 0.5 * 2 * logsumexp([1 / 2, -5 / 2])),
    ],
)
def test_the_target_ignores_a_masked_action(line, target):
    values = np.float32([[[0, 0, 0]], [[100, 1, -5]]])
    assert loss_of(line, values, values, MASKED)[1].errors.item() == approx(target)


@pytest.mark.parametrize("algo", ["c51", "qrdqn"])
def test_a_distributional_target_ignores_a_masked_action(algo):
    tempting, plain = tables(4)[[0, 0]]
    tempting[1, 0, 0], plain[1, 0, 0] = [0, 0, 0, 99], [9, -99, -99, -99]
    line = f"algo={algo} learner.atoms=4"
    if algo == "c51":
        line += " learner.v_min=-10 learner.v_max=10"
    assert loss_of(line, tempting, tempting, MASKED)[0] == loss_of(line, plain, plain, MASKED)[0]


@pytest.mark.parametrize(
    ("algo", "expected"), [("dqn", 0.5 * 1**2), ("mddqn", 0.5 * (3**2 + 1**2) / 2)]
)
def test_dqn_has_one_td_error_and_mddqn_one_for_each_head(algo, expected):
    # The second head has two choices, so its 99s are padding. Targets: 1 + 0.5 * [4, 2].
    values = np.float32([[[0, 4, 1, 1], [2, 0, 99, 99]], [[0, 0, 0, 0], [0, 3, 99, 99]]])
    assert (
        loss_of(f"algo={algo}", values, values, batch_of([1], [[0, 1]], [0], [1]), "masked")[0]
        == expected
    )


def test_a_huber_loss_is_linear_beyond_its_delta():
    zeros = np.zeros((1, 1, 3), np.float32)
    assert loss_of("learner.huber_delta=2", zeros, zeros, batch_of([0], [0], [0], [10]))[0] == 2 * (
        10 - 1
    )


def test_noisy_layers_are_noisy_only_when_given_a_key():
    learner = learner_of("algo=rainbow model.hidden=[8] learner.v_min=-1 learner.v_max=1")
    params, obs = learner.init(KEY).params, jax.tree.map(lambda leaf: leaf[:, 0], BATCH.window.obs)
    plain, again, noisy, other = (
        learner.forward(params, obs, key) for key in (None, None, KEY, jax.random.key(1))
    )
    assert (plain == again).all() and (plain != noisy).all() and (noisy != other).all()


def test_pqn_agrees_with_rlax():
    values, _ = tables()
    targets = with_table(learner_of("algo=pqn learner.gamma=0.5 learner.q_lambda=0.7")).td_target(
        values, jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), BATCH)
    )
    errors = rlax.q_lambda(jnp.zeros((32, 3)), ACTION, REWARD, DISCOUNT, values[AFTER, 0], 0.7)
    np.testing.assert_allclose(targets[0], errors, atol=1e-5)


@pytest.mark.parametrize(("span", "expected"), [(1, 0), (2, 0.25), (12, 1 - 0.75**2)])
def test_the_target_moves_by_tau_for_each_period_passed(span, expected):
    learner = learner_of("learner.tau=0.25 learner.target_every=10")
    assert learner.update_target(
        jnp.zeros(1), jnp.ones(1), Step.at(8).after(span), None
    ).item() == approx(expected)


def test_the_learning_rate_decays_to_its_floor_and_is_adams_first_step():
    learner = learner_of("learner.lr=0.1 learner.lr_decay_steps=100 learner.lr_floor=0.2")
    zero = jnp.zeros(1)
    steps = [
        learner.apply_gradients(zero, learner.init_optimizer(zero), zero + 7, Step.at(n))[0].item()
        for n in (0, 50, 999)
    ]
    assert steps == approx([-0.1, -0.06, -0.02], rel=1e-4)


def test_gradients_are_clipped_by_their_joint_norm():
    learner, zero = learner_of("learner.max_grad_norm=1"), jnp.zeros(2)
    _, (adam, _) = learner.apply_gradients(
        zero, learner.init_optimizer(zero), jnp.array([30.0, 40]), Step.at(0)
    )
    np.testing.assert_allclose(adam.mu, [0.06, 0.08], rtol=1e-5)
