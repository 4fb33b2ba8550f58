import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.types import Obs
from support.helpers import TINY, approx, cli, jax_env, setup_of, tensors, train

TWO_STEP = (
    "env=twostep preset=none model.hidden=[32] policy.eps_start=1 policy.eps_end=1 "
    "learner.lr=0.005 train.warmup=100 train.steps=12000 log.tensorboard=false"
)
NAMES = ("first", "second")


def joint_values(run, state):
    agent, obs = rlrun.load(run.run_dir), dict.fromkeys(NAMES, state)
    actions = itertools.product(range(2), repeat=2)
    return [agent.team_value(obs, dict(zip(NAMES, pair, strict=True))) for pair in actions]


@pytest.mark.slow
def test_qmix_learns_the_true_values_of_the_two_step_game_and_vdn_cannot():
    qmix, vdn = (train(f"{TWO_STEP} algo={algo}") for algo in ("qmix", "vdn"))
    for state, true in enumerate([[6.93, 6.93, 7.92, 7.92], [7, 7, 7, 7], [0, 1, 1, 8]]):
        assert joint_values(qmix, state) == approx(true, abs=0.2)
    assert joint_values(vdn, 2) == approx([-1.5, 2.5, 2.5, 6.5], abs=0.4)  # The nearest sum.
    assert (qmix.eval_return, vdn.eval_return) == (8, 7)


def test_the_mixer_is_monotonic_and_ignores_an_absent_agent():
    learner = setup_of("env=twostep algo=qmix").agent.learner
    random = np.random.default_rng(0)
    params = jax.eval_shape(learner.init_params, jax.random.key(0))
    params = {"mixer": trees.each(lambda x: random.normal(size=x.shape), params["mixer"])}
    value = learner.spaces.build(
        lambda leaf: random.integers(2, size=(500, *leaf.space.blank().shape))
    )
    heads, alive = 5 * random.normal(size=(500, 2)), learner.team.alive(value)
    slopes = jax.jit(jax.grad(lambda heads: learner.mix(params, Obs(value), heads).sum()))(heads)
    assert (slopes[alive] >= 0).all() and (slopes[alive] > 0).mean() > 0.9
    assert (slopes[~alive] == 0).all()


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize(
    ("team", "single", "line"),
    [
        ("idqn", "dqn", TINY),
        ("ippo", "onppo", "model.hidden=[16] train.rollout=8 learner.epochs=2 train.steps=640"),
    ],
)
def test_a_team_of_one_gets_the_numbers_of_a_single_agent(team, single, line):
    alone = train(
        f"env=gym env.manager=jax env._target_=support.team_envs:Alone algo={team} {line}"
    )
    usual = train(f"{jax_env('Cue')} +env.kwargs.kind=masked algo={single} {line}")
    ours, theirs = (tensors(run.run_dir, prefix="actor/params") for run in (alone, usual))
    ours = {name.replace("agent_0/", ""): tensor for name, tensor in ours.items()}
    assert ours.keys() == theirs.keys() and alone.eval_return == usual.eval_return
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], atol=5e-5, err_msg=name)


def test_each_agent_tosses_its_own_coin():
    agent = setup_of("env=twostep algo=idqn policy.eps_start=0.5 policy.eps_end=0.5").agent
    q = jnp.broadcast_to(jnp.array([1.0, 0.0]), (20_000, 2, 2))
    step = Step.at(0)
    strayed = agent.policy.sample(q, q < 2, jax.random.key(0), step).action == 1
    assert strayed.mean(axis=0).tolist() == approx([0.25, 0.25], abs=0.015)
    assert strayed.all(axis=1).mean() == approx(0.25**2, abs=0.008)


@pytest.mark.parametrize(("share", "networks"), [(True, 1), (False, 2)])
def test_like_agents_share_a_network_or_not(share, networks):
    learner = setup_of(f"env=twostep algo=idqn model.share={share}").agent.learner
    params = jax.eval_shape(learner.init_params, jax.random.key(0))
    assert sum(name.startswith("agent_") for name in params) == networks


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("env=twostep algo=dqn", "Use algo=idqn, vdn or qmix"),
        ("env=twostep algo=ppo", "Use algo=ippo or mappo"),
        ("env=cartpole algo=qmix", "Use algo=dqn"),
        ("env=cartpole algo=mappo", "Use algo=onppo"),
    ],
)
def test_an_algorithm_for_the_wrong_number_of_agents_names_the_right_one(line, advice):
    result = cli(f"train {line}")
    assert result.exit_code == 2 and advice in result.stderr
