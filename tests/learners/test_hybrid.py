"""Actions with choices and Boxes in them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from rlrun.core.types import Obs
from rlrun.ops.distributions import Categorical, Gaussian, Hybrid
from support.batches import learner_of, with_methods
from support.helpers import TINY, approx, cli, gym_env, train

PROBABILITIES = np.float32([0.25, 0.75, 0])
CHOICE = Categorical.of(jnp.log(jnp.array([[[1.0, 3.0, 9.0]]])), PROBABILITIES[None, None] > 0)


def test_no_part_is_lost_from_the_log_probability_or_the_entropy():
    policy = Hybrid(CHOICE, Gaussian(jnp.array([[0.5]]), jnp.log(jnp.array([2.0]))))
    normal = stats.norm(0.5, 2)
    assert policy.log_prob(jnp.array([[1, -0.3]]))[0].tolist() == approx(
        [np.log(0.75), normal.logpdf(-0.3)]
    )
    assert policy.entropy()[0].tolist() == approx([stats.entropy(PROBABILITIES), normal.entropy()])
    decision = policy.sample(jax.random.key(0))
    np.testing.assert_allclose(decision.log_prob, policy.log_prob(decision.action), rtol=1e-5)


def test_discrete_sac_takes_the_expectation_over_the_legal_choices():
    q = jnp.array([[4.0, 8.0, 100.0], [12.0, 4.0, 100.0]])[:, None, None]
    learner = with_methods(learner_of("algo=sac"), critic_outputs=lambda *_: q)
    value, entropy = learner.soft_value(CHOICE, None, 0.5, None, jax.random.key(0))
    assert entropy == approx(stats.entropy(PROBABILITIES))
    assert value[0] == approx(6 + 0.5 * entropy)


def test_sacs_entropy_targets_follow_the_legal_choices():
    mask = jnp.array([[[1, 1, 1, 0], [1, 1, 0, 0]]], bool)
    target = learner_of("algo=sac", "hybrid").entropy_target(Obs(jnp.zeros((1, 1), int), mask))
    assert target.tolist() == approx([0.2 * np.log(3 * 2), -2 * 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "algo"),
    [("hybrid", "sac"), ("hybrid", "dqn env.action_bins=3"), ("two_boxes", "td3")],
)
def test_the_env_gets_an_action_that_its_space_contains(env, algo):
    assert train(f"{gym_env(env)} algo={algo} {TINY} train.steps=80").updates > 0


def test_a_value_learner_without_bins_is_told_what_would_work():
    result = cli("train env=moving algo=dqn")
    assert result.exit_code == 2 and "env.action_bins" in result.stderr and "sac" in result.stderr
