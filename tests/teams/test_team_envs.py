import json
from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun.tasks.jaxmarl import jaxmarl_env, smax_env
from support.helpers import (
    TINY,
    agent_and_state,
    approx,
    assert_same_state,
    cli,
    history,
    metrics,
    train,
)

pytestmark = pytest.mark.extras

RELAY = "env=pettingzoo env.id=support.team_envs:Relay"
QUICK = (
    f"{RELAY} env.manager=base model.hidden=[32] learner.lr=0.01 eval.episodes=20 "
    "log.tensorboard=false"
)
VALUES = f"{QUICK} learner.gamma=0.5 learner.target_every=20 train.warmup=100 train.steps=3000"
BEST = {"early": 2, "late": 6, "always": 12}


@pytest.mark.slow
def test_each_agent_bootstraps_from_a_time_limit_but_not_once_it_has_left():
    run = train(f"{VALUES} algo=idqn learner.n_step=2").run_dir
    assert rlrun.evaluate(run).agent_returns == BEST
    assert metrics(run)[-1]["eval/return/late"] == 6 and metrics(run)[-1]["eval/info/time"] == 4

    stored = history(agent_and_state(run)[1].buffer)
    assert stored.agents.terminated[:4].T.tolist() == [[0, 1, 1, 1], [1, 0, 0, 0], [0] * 4]
    assert stored.truncated[:4].tolist() == [0, 0, 0, 1] and not stored.terminated.any()

    agent = rlrun.load(run)
    q = agent.q_values({"early": np.float32([0, 1, 0]), "always": 2})
    assert (q["early"].shape, q["always"].shape) == ((5,), (4,))
    assert q["always"][2] == approx(3 / (1 - 0.5), abs=0.3)
    assert q["early"][1] == approx(4 / 3, abs=0.3)  # It cannot tell its first step from its last.
    assert agent.predict({"late": [2, 0]})["late"].tolist() == [2, 0]
    with pytest.raises(rlrun.UsageError, match="late"):
        agent.predict({"lte": 2})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("masks", "line"),
    [
        ("info", f"{VALUES} algo=qmix buffer=prioritized"),
        ("observation", f"{QUICK} algo=mappo train.rollout=16 learner.epochs=2 train.steps=5000"),
    ],
    ids=["qmix", "mappo"],
)
def test_a_team_learns_with_masks_in_either_convention(masks, line):
    assert train(f"{line} +env.kwargs.masks={masks}").eval_return == approx(20 / 3)


@pytest.mark.slow
def test_workers_give_the_same_team_which_is_filmed_and_compared():
    line = f"{RELAY} +env.kwargs.masks=info algo=vdn {TINY} train.steps=80"
    here, apart = (train(f"{line} env.manager={m}").run_dir for m in ("base", "subprocess"))
    assert_same_state(here, apart)
    assert cli(f"eval {here} --video clip.gif").exit_code == 0 and Path("clip.gif").exists()
    assert cli("compare runs").exit_code == 0
    assert "early, late, always" in cli(f"check {line}").stdout


def test_a_function_plays_a_team():
    result = json.loads(cli(f"eval --json --policy support.team_envs:answer {RELAY}").stdout)
    assert result["agent_returns"] == BEST


def test_a_turn_based_env_with_unequal_spaces_is_refused_with_advice():
    result = cli("train env=pettingzoo env.id=support.team_envs:turn_based algo=ippo")
    assert result.exit_code == 2 and "Pad them to the largest" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "terminates"), [(2, False), (100, True)])
def test_smax_tells_its_time_limit_from_a_lost_battle(limit, terminates):
    env, key = smax_env("3m", max_steps=limit), jax.random.key(0)
    state, step = env.reset(key)[0], jax.jit(env.step)
    for _ in range(limit + 2):
        state, outcome = step(state, dict.fromkeys(env.spaces.agents, 4), key)  # All stand still.
        if outcome.terminated | outcome.truncated:
            break
    assert (outcome.terminated, outcome.truncated) == (terminates, not terminates)
    assert any(env.alive(state).values()) != terminates and not outcome.info["is_success"]
    assert all(mask.any() for mask in env.action_mask(state).values())


@pytest.mark.parametrize(
    ("name", "kwargs", "actions", "terminates"),
    [
        ("coin_game", {"num_inner_steps": 2, "num_outer_steps": 2}, [0] * 4, False),
        ("MPE_simple_v3", {"max_steps": 2}, [0] * 3, False),
        ("switch_riddle", {}, [0] * 6, False),
        ("switch_riddle", {}, [0] * 5 + [2], True),  # It tells at the last step.
    ],
)
def test_jaxmarl_tells_its_time_limits_from_other_ends(name, kwargs, actions, terminates):
    env, key, ends = jaxmarl_env(name, **kwargs), jax.random.key(0), []
    state, step = env.reset(key)[0], jax.jit(env.step)
    for action in actions:
        state, outcome = step(state, dict.fromkeys(env.spaces.agents, action), key)
        ends.append((bool(outcome.terminated), bool(outcome.truncated)))
    assert ends == [(False, False)] * (len(actions) - 1) + [(terminates, not terminates)]
