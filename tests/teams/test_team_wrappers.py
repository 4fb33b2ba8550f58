"""Gymnasium's wrappers apply to each agent, and PettingZoo's to the whole env."""

import gymnasium as gym
import numpy as np
import pytest

import rlrun
from rlrun.assembly.envs import gymnasium_factory
from rlrun.spaces.team import OUTCOMES_KEY
from support.helpers import TINY, approx, cli, config_of, train

pytestmark = pytest.mark.extras

RELAY = "env=pettingzoo env.id=support.team_envs:Relay env.manager=base"
TEAM_CUE = "env=cue env._target_=rlrun.tasks.cue.TeamCue env.manager=base"
HERE = "support.team_envs"


def made(env, wrappers):
    return gymnasium_factory(config_of(f"{env} 'env.wrappers=[{wrappers}]'").env).make()


def test_each_agent_has_its_own_frames_from_when_it_joins():
    env = made(RELAY, "FlattenObservation,{_target_:FrameStackObservation,stack_size:2}")
    plain = made(RELAY, "")
    stacks, cues = [env.reset(seed=3)[0]["agents"]], [plain.reset(seed=3)[0]["agents"]]
    for _ in range(2):
        action = dict.fromkeys(env.action_space, 0)
        stacks.append(env.step(action)[0]["agents"])
        cues.append(plain.step(action)[0]["agents"])
    for name, joins in (("always", 0), ("late", 1)):
        for time in range(joins, 3):
            wanted = [cues[max(time - 1, joins)][name], cues[time][name]]
            np.testing.assert_array_equal(stacks[time][name], np.eye(3)[wanted])


@pytest.mark.parametrize(
    ("wrappers", "wages"),
    [
        ("{_target_:ClipReward,max_reward:2}", [1, 2, 2]),
        (f"{HERE}:DoubleWages", [2, 4, 6]),
        (f"{HERE}:DoubleWages,{{_target_:ClipReward,max_reward:5}}", [2, 4, 5]),
    ],
)
def test_a_changed_reward_is_each_agents_own_and_the_teams(wrappers, wages):
    from support.team_envs import answer

    env = made(RELAY, wrappers)
    obs = env.step(answer(env.reset(seed=0)[0]["agents"]))[0]
    _, reward, _, _, info = env.step(answer(obs["agents"]))
    assert info[OUTCOMES_KEY][0].tolist() == wages and reward == approx(np.mean(wages))


def test_a_wrapper_charges_only_those_that_act_and_its_mask_and_info_count():
    from support.team_envs import answer

    env = made(f"{RELAY} env.schedule.toll=[[0,0.5]]", f"{HERE}:Toll")
    (obs, info), wages = env.reset(seed=0), []
    assert info["action_mask"]["early"].tolist() == [True] * 4 + [False]
    for time in (1, 2, 3):
        obs, *_, info = env.step(answer(obs["agents"]))
        wages.append(info[OUTCOMES_KEY][0].tolist())
        assert info["charged"] == time
    assert wages == [[0.5, 0, 2.5], [0.5, 1.5, 2.5], [0, 1.5, 2.5]]


def test_an_action_passes_through_the_agents_own_wrapper():
    env = made(f"{TEAM_CUE} env.kwargs.kind=masked", f"{HERE}:Backwards")
    assert env.action_space["guest"] == gym.spaces.Discrete(3, start=-1)
    cue = env.reset(seed=1)[0]["agents"]["guest"]
    actions = {"left": np.zeros(2, int), "right": np.zeros(2, int), "guest": 1 - cue}
    assert env.step(actions)[-1][OUTCOMES_KEY][0, 2] == 3


@pytest.mark.slow
def test_a_wrapped_team_trains_and_a_time_limit_cuts_all_its_agents():
    wrappers = "env.wrappers=[FlattenObservation,{_target_:TimeLimit,max_episode_steps:2}]"
    run = train(f"{RELAY} +env.kwargs.masks=observation algo=idqn {TINY} {wrappers}").run_dir
    assert set(rlrun.evaluate(run).lengths) == {2}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "env.wrappers=[FlattenObservation,{_target_:MaxAndSkipObservation,skip:2}]",
            "step together",
        ),
        ("env.wrappers=[FlattenObservation,NormalizeObservation]", "env.normalize_obs"),
        (f"+env.kwargs.masks=info env.wrappers=[{HERE}:Unchanged]", "not their mask"),
    ],
)
def test_a_wrapper_that_cannot_serve_a_team_is_refused(line, message):
    result = cli(f"check {RELAY} algo=idqn {line}")
    assert result.exit_code and message in result.stderr
