"""The adapters to other libraries' envs keep their values, and start and end episodes rightly."""

from contextlib import closing

import jax
import numpy as np
import pytest

import rlrun
from rlrun.envs.python.factory import EnvFactory
from support.helpers import FIXED_SCHEDULES, TINY, assert_same_state, setup_of, train

pytestmark = pytest.mark.extras


def play(env, action, steps):
    """The observation before each step of one env, and each outcome."""

    def step(state, key):
        after, outcome = env.step(state, action[None], key)
        return after, (state.obs.value[0], jax.tree.map(lambda leaf: leaf[0], outcome))

    def run(key):
        return jax.lax.scan(step, env.reset(key, 1), jax.random.split(key, steps))[1]

    return jax.device_get(jax.jit(run)(jax.random.key(0)))


@pytest.mark.slow
def test_playground_starts_each_episode_anew_and_shows_its_last_observation():
    env = setup_of("env=playground algo=sac +env.kwargs.episode_length=5").env
    before, outcome = play(env, np.float32([1]), 15)
    assert np.flatnonzero(outcome.truncated).tolist() == [4, 9, 14]
    assert not outcome.terminated.any()
    assert len({tuple(first) for first in before[::5]}) == 3
    # A steady push adds the same speed at each step, the last included. Starts are nearly at rest.
    gains = outcome.next_obs.value[:, 3] - before[:, 3]
    np.testing.assert_allclose(gains, gains.mean(), rtol=0.05)
    assert gains.mean() > 0.05 > np.abs(before[::5, 3]).max()


@pytest.mark.slow
def test_xland_starts_each_episode_anew_and_tells_a_time_limit_from_the_goal():
    env = setup_of("env=xland +env.kwargs.max_steps=4").env
    before, outcome = play(env, np.int32([1]), 40)  # Four turns lead back to the first view.
    assert np.flatnonzero(outcome.truncated).tolist() == list(range(3, 40, 4))
    assert not outcome.terminated.any()
    assert len({first.tobytes() for first in before[::4]}) > 3
    np.testing.assert_array_equal(outcome.next_obs.value[3::4], before[::4])

    _, outcome = play(env, np.int32([0]), 200)  # Walks ahead, at times into the goal.
    assert outcome.terminated.any()
    np.testing.assert_array_equal(outcome.terminated, outcome.reward > 0)


@pytest.mark.slow
def test_a_suites_env_trains_and_resumes_exactly():
    line = f"env=xland {TINY} {FIXED_SCHEDULES}"
    run = train(f"{line} train.steps=200").run_dir
    assert_same_state(rlrun.resume(run, ["train.steps=400"]).run_dir, train(line).run_dir)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("env=xland env.id=MiniGrid-Empty-8", "Did you mean 'MiniGrid-Empty-8x8'"),
        ("env=xland +env.kwargs.veiw_size=5", "Did you mean 'view_size'"),
        ("env=xland env.id=XLand-MiniGrid-R1-9x9", "benchmark"),
        ("env=playground env.id=CartpoleBalanse", "Did you mean 'CartpoleBalance'"),
        ("env=playground +env.kwargs.episode_lenght=5", "episode_length"),
    ],
)
def test_a_wrong_name_is_refused(line, message):
    with pytest.raises(rlrun.UsageError, match=message):
        setup_of(line)


def pong(stickiness):
    kwargs = {"frameskip": 1, "repeat_action_probability": stickiness, "obs_type": "ram"}
    wrappers = ["rlrun.envs.python.atari:ReseedWithoutReload"]
    return closing(EnvFactory.of("ALE/Pong-v5", kwargs, wrappers).make())


def episode(env, seed, steps=300):
    actions = np.random.default_rng(0).integers(6, size=steps)
    return np.stack([env.reset(seed=seed)[0], *(env.step(action)[0] for action in actions)])


def test_an_atari_episode_depends_on_its_seed_alone_and_loads_no_rom(monkeypatch):
    with pong(0.25) as used, pong(0.25) as fresh:
        monkeypatch.delattr(type(used.unwrapped), "load_game")
        other = episode(used, 1, 777)
        np.testing.assert_array_equal(episode(used, 2), episode(fresh, 2))
        assert (episode(used, 2) != other[:301]).any()


def test_an_atari_action_sticks_as_often_as_was_asked(monkeypatch):
    with pong(0.25) as env:
        env.reset(seed=0)
        taken = []
        monkeypatch.setattr(env.env, "step", taken.append)
        for action in range(1, 4001):
            env.step(action)
        assert np.mean(np.array(taken) != np.arange(1, 4001)) == pytest.approx(0.25, abs=0.025)
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0
