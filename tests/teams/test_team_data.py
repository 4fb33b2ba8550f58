"""A team's episodes are recorded, read back whole, and learnt from."""

import csv
from pathlib import Path

import jax
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from rlrun.data.teams import outcome_columns
from rlrun.spaces.team import Team
from rlrun.training.preflight import Preflight
from support.helpers import approx, cli, config_of, train

pytestmark = [pytest.mark.extras, pytest.mark.slow]

RELAY = "env=pettingzoo env.id=support.team_envs:Relay env.manager=base"
RULE = "support.team_envs:answer"
CLONE = (
    "algo=bc model.hidden=[32] learner.lr=0.01 train.steps=200 eval.every=0 log.tensorboard=false"
)
WAGES = [[1, 0, 3], [1, 2, 3], [0, 2, 3], [0, 2, 3]]


def collected(out, env=RELAY, policy=RULE):
    result = cli(f"collect --policy {policy} {env} --episodes 30 --out {out}")
    assert result.exit_code == 0, result.stderr
    return out


def agent_of(line):
    return Preflight()(config_of(line)).setup.agent


@pytest.mark.parametrize("out", ["relay", "relay.csv", "relay.parquet"])
def test_each_agents_rewards_and_ends_come_back(out):
    agent = agent_of(f"{RELAY} algo=iql expert.data_path={collected(out)}")
    steps = jax.tree.map(lambda leaf: leaf[:4], agent.expert.steps())
    np.testing.assert_array_equal(steps.agents.reward, WAGES)
    np.testing.assert_allclose(steps.reward, np.mean(WAGES, axis=1))
    np.testing.assert_array_equal(Team.of(agent.spaces).alive(steps.obs.value), np.bool_(WAGES))
    assert steps.agents.terminated[:, 0].tolist() == [False, True, True, True]
    assert steps.agents.truncated[3].tolist() == [False, True, True]


@pytest.mark.parametrize("masks", ["info", "observation"])
@pytest.mark.parametrize("out", ["relay", "relay.csv"])
def test_masks_come_back_and_do_not_bind_an_agent_that_is_out(out, masks):
    env = f"{RELAY} +env.kwargs.masks={masks}"
    steps = agent_of(
        f"{env} algo=iql expert.data_path={collected(out, env, 'random')}"
    ).expert.steps()
    assert (steps.obs.mask.sum(axis=-1)[1::4] == [4, 3, 3]).all()
    assert np.take_along_axis(steps.obs.mask, steps.action[..., None], axis=-1).all()


def test_a_table_is_refused_where_it_would_mix_up_numbered_agents():
    member = rlrun.Spaces(rlrun.Choices.of(2), rlrun.Choices.of(2))
    assert outcome_columns(rlrun.Spaces.of_team({0: member, 1: member}))[1] == "agent_1_reward"
    with pytest.raises(rlrun.UsageError, match="use a Minari dataset"):
        outcome_columns(rlrun.Spaces.of_team({1: member, 0: member}))


def test_a_clone_needs_no_env_and_acts_for_each_agent_alone():
    run = train(f"env=none {CLONE} expert.data_path={collected('relay')}").run_dir
    agent = rlrun.load(run)
    assert agent.predict({"late": 2}) == {"late": 2}
    assert agent.predict({"early": [0, 1, 0], "always": 0}) == {"early": 1, "always": 0}
    found = rlrun.evaluate(run, "env=pettingzoo env.id=support.team_envs:Relay")
    assert found.agent_returns == {"early": 2, "late": 6, "always": 12}


def test_a_clone_learns_nothing_from_the_steps_at_which_an_agent_is_out():
    # An absent agent's observation is a blank, which for `late` looks like the cue 0.
    with Path(collected("relay.csv")).open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["action_late"] = "3" if row["obs_alive_1"] == "0" else "1"
    with Path("odd.csv").open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader(), writer.writerows(rows)
    agent = rlrun.load(train(f"{RELAY} {CLONE} expert.data_path=odd.csv").run_dir)
    assert agent.predict({"late": 0}) == {"late": 1}


def test_iql_improves_on_random_play():
    data = collected("relay", policy="random")
    line = f"{RELAY} {CLONE} algo=iql expert.data_path={data} learner.gamma=0 train.steps=600"
    assert train(line).eval_return > 0.9 * 20 / 3  # Random play earns a quarter of that.


def test_a_team_goes_on_online_from_its_clone():
    clone = train(f"{RELAY} {CLONE} expert.policy={RULE}")
    online = train(f"{RELAY} algo=mappo init.from={clone.run_dir} learner.lr=0 train.steps=1")
    assert clone.eval_return == online.eval_return == approx(20 / 3)


def test_sqils_rewards_are_each_agents_too():
    agent = agent_of(f"{RELAY} algo=idqn buffer=mixture expert.policy={RULE} buffer.batch_size=4")
    own = agent.buffer.init(blank := agent.blank_transitions()).add(blank)
    rewards = agent.buffer.sample(own, 1, jax.random.key(0), Step.at(0)).window.agents.reward
    assert rewards[:, 0].tolist() == [[1] * 3] * 2 + [[0] * 3] * 2
