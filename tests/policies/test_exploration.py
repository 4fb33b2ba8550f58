"""Each dimension of each env explores by itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from rlrun.ops import choices
from support.helpers import TINY, setup_of, train

SIZES = np.array([11, 11] + [2] * 16)
ENVS, DRAWS, EPS = 3, 20_000, 0.3
LEGAL = jnp.broadcast_to(np.arange(11) < SIZES[:, None], (ENVS, 18, 11))
# The padding gets the highest values, so that a policy that ignores the mask shows.
VALUES = jnp.where(LEGAL, jax.random.normal(jax.random.key(1), LEGAL.shape), 100)
BEST = np.asarray(choices.greedy(VALUES, LEGAL))


def policy_of(line="", eps=EPS):
    return setup_of(
        f"env=multimatch preset=none policy.eps_start={eps} policy.eps_end={eps} {line}"
    ).agent.policy


def draw(sample):
    return jax.tree.map(np.asarray, jax.vmap(sample)(jax.random.split(jax.random.key(0), DRAWS)))


def assert_rates(actions, expected):
    """`expected` is the `[env, dim, choice]` distribution. The limit is five standard errors."""
    seen = (actions[..., None] == np.arange(11)).mean(axis=0)
    assert (
        np.abs(seen - expected)
        <= 5 * np.sqrt(expected * (1 - expected) / DRAWS) + (expected > 0) / DRAWS
    ).all()


def assert_independent(actions):
    strays = (actions != BEST).reshape(DRAWS, -1)
    correlations = np.corrcoef(strays.T) - np.eye(strays.shape[1])
    assert np.abs(correlations).max() < 5 / np.sqrt(DRAWS)


def with_exploration(preferred):
    return (1 - EPS) * preferred + EPS * np.asarray(LEGAL) / SIZES[:, None]


def test_eps_greedy_has_the_right_rates_and_independent_coins():
    policy = policy_of()
    actions, log_probs = jax.tree.leaves(
        draw(lambda key: policy.sample(VALUES, LEGAL, key, Step.at(0)))
    )
    assert actions.shape == (DRAWS, ENVS, 18)
    np.testing.assert_allclose(
        (actions != BEST).mean(axis=(0, 1)), EPS * (1 - 1 / SIZES), atol=0.01
    )
    expected = with_exploration(np.eye(11)[BEST])
    assert_rates(actions, expected)
    assert_independent(actions)
    np.testing.assert_allclose(
        np.exp(log_probs[0]), choices.gather(expected, actions[0]), rtol=1e-5
    )


@pytest.mark.parametrize("coins", [(ENVS, 1), (1, 18), (1, 1)])
def test_a_shared_coin_has_the_same_rates_but_fails_the_test_of_independence(coins):
    def sample(key):
        coin, choice = jax.random.split(key)
        return jnp.where(
            jax.random.bernoulli(coin, EPS, coins), choices.uniform(choice, LEGAL), BEST
        )

    actions = draw(sample)
    assert_rates(actions, with_exploration(np.eye(11)[BEST]))
    with pytest.raises(AssertionError):
        assert_independent(actions)


@pytest.mark.parametrize("eps", [0, 1])
def test_the_ends_of_eps(eps):
    policy = policy_of(eps=eps)
    actions = draw(lambda key: policy.sample(VALUES, LEGAL, key, Step.at(0))).action
    assert_rates(actions, np.asarray(LEGAL) / SIZES[:, None] if eps else np.eye(11)[BEST])


@pytest.mark.parametrize("eps", [0, EPS])
def test_eps_softmax_has_the_right_rates_and_independent_draws(eps):
    policy = policy_of("algo=sql learner.alpha=0.7", eps)
    actions, log_probs = jax.tree.leaves(
        draw(lambda key: policy.sample(VALUES, LEGAL, key, Step.at(0)))
    )
    assert actions.shape == (DRAWS, ENVS, 18)
    softmax = np.asarray(jax.nn.softmax(VALUES / 0.7, where=LEGAL))
    expected = with_exploration(softmax) if eps else softmax
    assert_rates(actions, expected)
    assert_independent(actions)
    np.testing.assert_allclose(
        np.exp(log_probs[0]), choices.gather(expected, actions[0]), rtol=1e-4
    )


def test_ties_are_broken_at_random():
    policy = policy_of(eps=0)
    actions = draw(lambda key: policy.sample(0 * VALUES, LEGAL, key, Step.at(0))).action
    assert_rates(actions, np.asarray(LEGAL) / SIZES[:, None])


def test_with_no_exploration_it_is_greedy_however_xla_rounds_the_values():
    run = train(f"{TINY} policy.eps_start=0 policy.eps_end=0").run_dir
    agent, obs = rlrun.load(run), np.random.default_rng(0).normal(0, 0.1, (4000, 4))
    values = agent.q_values(obs)
    clear = np.abs(values[:, 0] - values[:, 1]) > 1e-5
    assert (agent.sample(obs) == values.argmax(axis=1))[clear].all() and clear.mean() > 0.9
