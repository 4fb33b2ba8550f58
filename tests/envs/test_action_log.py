import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlrun.envs.python import action_log
from rlrun.envs.python.action_log import ActionLog
from rlrun.spaces.kinds import Box, Choices
from rlrun.spaces.signature import Spaces

SPACES = Spaces(Box((1,)), Choices.of(1000))
FLAGS = st.tuples(st.booleans(), st.sampled_from([False] * 9 + [True]))


@given(st.lists(st.lists(FLAGS, min_size=1, max_size=9), max_size=6))
def test_it_holds_each_envs_current_episode_however_the_steps_are_grouped(groups):
    log, episodes, count = ActionLog(0, SPACES, 2, None), ([[]], [[]]), 0
    for ended in groups:
        actions = count + np.arange(2 * len(ended)).reshape(-1, 2, 1)
        log.extend(actions, np.array(ended))
        count += actions.size
        for (time, env), action in np.ndenumerate(actions[..., 0]):
            episodes[env][-1].append(action)
            episodes[env].extend([[]] * ended[time][env])
    for env, start in log.starts(np.ones(2, bool)).items():
        assert start.episode.number == len(episodes[env]) - 1
        assert start.replay[:, 0].tolist() == episodes[env][-1]


def test_an_episode_past_the_limit_takes_no_more_memory(monkeypatch):
    monkeypatch.setattr(action_log, "MAX_REPLAY_STEPS", 8)
    log, ended = ActionLog(0, SPACES, 2, None), np.zeros((20, 2), bool)
    ended[16, 1] = True
    log.extend(np.arange(40).reshape(20, 2, 1), ended)
    assert (len(log.actions), log.replayable.tolist()) == (8, [False, True])
    assert log.starts(log.replayable)[1].replay[:, 0].tolist() == [35, 37, 39]
