"""The defaults learn alike in any units, and give values in the env's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.addons.normalizer import Normalizer
from rlrun.core.types import Obs
from rlrun.learners.ppo import Minibatch
from rlrun.networks import value_scale
from rlrun.networks.state import move_towards, weights_of
from rlrun.ops.distributions import Gaussian
from support.batches import learner_of, with_methods
from support.helpers import approx, config_of, metrics, train

PROBE = "env=gym env.manager=jax env._target_=support.units:TwoSteps model.hidden=[16,16]"
REPLAY = "train.steps=3000 train.warmup=200 buffer.capacity=3000 buffer.batch_size=32"
LINES = {
    "dqn": f"{REPLAY} env.num_envs=1 learner.lr=3e-3 learner.target_every=50",
    "pqn": "train.steps=20000 train.rollout=8 learner.lr=3e-3 learner.q_lambda=0",
    "onppo": "train.steps=10000 train.rollout=16 learner.lr=3e-3",
    "a2c": "train.steps=40000",
    "sac": f"{REPLAY} +env.kwargs.continuous=true learner.lr=3e-3",
    "td3": f"{REPLAY} +env.kwargs.continuous=true learner.lr=3e-3",
}


@pytest.mark.slow
@pytest.mark.parametrize("algo", LINES)
def test_the_probe_is_solved_and_valued_in_any_units(algo):
    for obs_unit, unit in ((1e3, 1e-3), (1e-6, 1e3)):
        units = f"+env.kwargs.obs_unit={obs_unit} +env.kwargs.reward_unit={unit}"
        result = train(f"{PROBE} algo={algo} learner.gamma=0.5 {LINES[algo]} {units}")
        assert result.eval_return / unit == approx(6, rel=0.05 if algo == "sac" else 0.03)
        assert result.random_return / unit == approx(4, abs=0.5)
        assert result.warnings == []

        agent, obs = rlrun.load(result.run_dir), obs_unit * (np.array([[0, 1], [1, 0]]) + 5)
        if algo in ("dqn", "pqn"):
            np.testing.assert_allclose(agent.q_values(obs) / unit, [[2.5, 4.5], [3, 1]], atol=0.15)
        elif algo in ("onppo", "a2c"):
            np.testing.assert_allclose(agent.value(obs) / unit, [4.5, 3], atol=0.15)
        last = [row for row in metrics(result.run_dir) if "train/loss" in row][-1]
        assert 0 < last["train/grad_norm"] < 100 and last["train/td_error"] < 0.3 * unit


def test_values_are_normalised_by_their_latest_valid_targets():
    params = value_scale.with_moments({"w": jnp.ones(1)})
    assert value_scale.denormalize(params, 3.0) == 3
    params = value_scale.observe(params, jnp.array([1e3, 3e3, 9e9]), jnp.array([1, 1, 0], bool))
    assert value_scale.denormalize(params, 2.0) == approx(4e3)
    assert value_scale.normalize(params, 0.0) == approx(-2)
    assert jax.tree.leaves(weights_of(params)) == [params["w"]]  # No optimiser sees them.

    for _ in range(20):
        params = value_scale.observe(params, jnp.full(value_scale.MEMORY, 7.0))
    assert value_scale.denormalize(params, 0.0) == approx(7, abs=0.01)


def test_a_target_networks_moments_move_with_its_weights():
    def params(weight, targets):
        return value_scale.observe(value_scale.with_moments({"w": weight}), jnp.array(targets))

    moved = move_towards(params(0.0, [0.0, 2.0]), params(4.0, [8.0, 10.0]), 0.25)
    assert (moved["w"], value_scale.denormalize(moved, 0.0)) == (1, 3)


def test_a_new_target_network_takes_the_first_scale_whole():
    blank = value_scale.with_moments({"w": 0.0})
    moved = move_towards(blank, value_scale.observe(blank, jnp.array([1e-4, 3e-4])), 0.005)
    assert value_scale.denormalize(moved, 1.0) == approx(3e-4, rel=1e-4)


def test_auto_normalises_vectors_and_leaves_images():
    spaces = rlrun.Spaces(
        rlrun.Parts((rlrun.Box((2,)), rlrun.Box((8, 8, 3))), ("vector", "image")),
        rlrun.Choices.of(2),
    )
    normalizer = Normalizer(spaces, "auto", False, None, 0.99)
    ((name, moments),) = normalizer.init(1).running.items()
    vectors = jnp.array([[1e-9, 300.0], [3e-9, 300.0]])
    obs = Obs(spaces.build(lambda leaf: vectors if leaf.name == name else jnp.ones((2, 8, 8, 3))))
    found = normalizer.obs({name: moments.add(vectors)}, obs).value
    np.testing.assert_allclose(found[name], [[-1, 0], [1, 0]], atol=1e-4)


def test_a_mean_beyond_the_bounds_is_pulled_back():
    learner = with_methods(
        learner_of("algo=onppo learner.bounds_coef=0.5", "continuous"),
        forward=lambda _, mean, obs: Gaussian(mean, jnp.zeros(2)),
    )
    zero, mean = jnp.zeros(1), jnp.array([[-3.0, 0.9]])
    samples = Minibatch(None, mean, zero, zero, zero, jnp.ones(1))
    (loss, _), grads = jax.value_and_grad(learner.policy_loss, has_aux=True)(mean, samples)
    assert loss == 2 and grads.tolist() == [[-2, 0]]


@pytest.mark.parametrize(
    ("rewards", "alpha"), [([1e3, 3e3], 300), ([-5, -5], 0.015), ([0, 0], 0.3)]
)
def test_the_first_rewards_set_sacs_temperature(rewards, alpha):
    learner, rewards = learner_of("algo=sac", "continuous"), jnp.array(rewards, float)
    assert jnp.exp(learner.temperature(-jnp.inf, rewards)) == approx(alpha, rel=1e-5)
    assert learner.temperature(2.0, rewards) == 2


def test_dqns_dueling_does_not_bar_another_learner():
    assert config_of("preset=none").model["dueling"]
    assert not config_of("preset=none learner=ppo policy=stochastic buffer=rollout").model[
        "dueling"
    ]


def test_first_targets_that_are_all_alike_get_a_spread_that_is_not_rounding_error():
    params = value_scale.observe(value_scale.with_moments({}), jnp.array([4.0, 4.0, 4.000001]))
    assert value_scale.denormalize(params, 0.0) == approx(3)  # The mean of 4, 4, 4 and 0.
    assert value_scale.std(params) == approx(3**0.5)
