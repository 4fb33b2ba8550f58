"""REINFORCE on episodes that are longer than its window."""

import jax
import numpy as np
import pytest

from rlrun.core.clock import Step
from rlrun.core.types import Obs
from support.helpers import agent_and_state, setup_of, train

ENV = "env=gym env.manager=jax env._target_=support.return_envs:FirstActionCounts algo=pg"
KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
OBS, ACTION = RANDOM.integers(2, size=(2, 12, 2, 1))
REWARD = RANDOM.normal(size=(12, 2)).astype(np.float32)


def weights_after(line, ends, duration=None):
    """The policy's table after 12 steps of two envs, whose episodes end at the times `ends`."""
    agent = setup_of(
        f"{ENV} model.hidden=[] env.num_envs=2 train.rollout=3 learner.optimizer=sgd learner.lr=1 "
        f"learner.lr_decay_steps=null learner.max_grad_norm=null {line}"
    ).agent
    state = agent.init(KEY)
    params = jax.tree.map(np.zeros_like, state.learner.params)
    state = state._replace(learner=state.learner._replace(params=params))
    blank = agent.blank_transitions()
    observe, update = jax.jit(agent.observe), jax.jit(agent.update)
    for time in range(12):
        step = blank._replace(
            obs=blank.obs._replace(value=OBS[time]),
            action=ACTION[time],
            log_prob=np.log(np.full((2, 1), 0.5, np.float32)),
            reward=REWARD[time],
            terminated=np.array(ends) == time,
            duration=None if duration is None else duration[time],
        )
        state = observe(state, step)
        if time % 3 == 2:
            state, _ = update(state, KEY, Step.at(2 * (time + 1), 6))
    return state.learner.params["policy"]["logits"]["kernel"]


def gradient_by_hand(gamma, ends, duration=None):
    clock = np.cumsum(np.ones((12, 2)) if duration is None else np.roll(duration, 1, 0), axis=0)
    steps = [(time, env) for env, end in enumerate(ends) for time in range(end + 1)]
    returns = np.array(
        [
            sum(
                gamma ** (clock[later, env] - clock[time, env]) * REWARD[later, env]
                for later in range(time, ends[env] + 1)
            )
            for time, env in steps
        ]
    )
    gradient = np.zeros((2, 2))
    for at, advantage in zip(steps, (returns - returns.mean()) / returns.std(), strict=True):
        gradient[OBS[at].item()] += advantage * (np.eye(2)[ACTION[at].item()] - 0.5) / len(steps)
    return gradient


@pytest.mark.slow
@pytest.mark.parametrize("window", [1, 5, 12])
def test_the_gradient_is_that_of_whole_episodes_for_any_window(window):
    found = weights_after(f"learner.window={window} learner.gamma=0.9", ends=[9, 11])
    np.testing.assert_allclose(found, gradient_by_hand(0.9, [9, 11]), atol=1e-5)


@pytest.mark.slow
def test_it_is_so_too_when_steps_take_unequal_time():
    duration = np.random.default_rng(1).uniform(0, 3, (12, 2)).astype(np.float32)
    line = "env.manager=base env._target_=null env.id=support.simulators:Timed env.duration=time"
    found = weights_after(f"{line} learner.window=5 learner.gamma=0.9", [9, 11], duration)
    np.testing.assert_allclose(found, gradient_by_hand(0.9, [9, 11], duration), atol=1e-5)


def test_several_updates_on_one_rollout_count_its_steps_once():
    line = "learner.window=2 learner.gamma=0.9 train.updates=2 learner.lr=1e-3"
    found = weights_after(line, ends=[9, 11])
    np.testing.assert_allclose(found, 2e-3 * gradient_by_hand(0.9, [9, 11]), rtol=0.01)


def test_an_episode_that_never_ends_is_learnt_from_once_later_rewards_have_faded():
    assert np.abs(weights_after("learner.window=3 learner.gamma=0.1", ends=[99, 99])).max() > 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "best"),
    [
        ("+env.kwargs={early:1.0,late:0.0}", 0),
        ("+env.kwargs={early:-1.0,late:0.0}", 1),
        ("+env.kwargs={early:1.0,late:2.0} learner.gamma=1", 1),
    ],
)
def test_the_first_action_of_1500_learns(line, best):
    run = train(
        f"{ENV} {line} model.hidden=[] learner.lr=0.1 train.steps=120000 eval.episodes=0 "
        "log.tensorboard=false"
    )
    agent, state = agent_and_state(run.run_dir)
    policy = agent.output(state.deployed, None, Obs(np.zeros((1, 1), int)))
    assert np.exp(policy.log_probs[0, 0, best]) > 0.9
