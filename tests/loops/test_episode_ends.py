"""What is stored and learnt where an episode ends, on both loops."""

import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from support.batches import with_methods
from support.helpers import TINY, agent_and_state, gym_env, history, jax_env, metrics, train

pytestmark = pytest.mark.slow

ENVS = {
    "jax": (jax_env("Count3"), "max_episode_steps"),
    "python": (gym_env("Count3"), "max_steps"),
    "workers": (f"{gym_env('Count3')} env.manager=subprocess", "max_steps"),
}
ENDINGS = {"time limit": (False, 3), "termination": (True, 99), "both": (True, 3)}
CASES = [(loop, ending) for loop in ("jax", "python") for ending in ENDINGS] + [
    ("workers", "time limit")
]


@pytest.mark.parametrize(("loop", "ending"), CASES)
def test_count3(loop, ending):
    (env, limit_key), (terminates, limit) = ENVS[loop], ENDINGS[ending]
    run = train(
        f"{env} +env.kwargs.terminates={terminates} +env.kwargs.{limit_key}={limit} {TINY} "
        "learner.gamma=0.5 learner.n_step=3 buffer.capacity=32 train.steps=56"
    )
    agent, state = agent_and_state(run.run_dir)
    stored = history(state.buffer)  # Steps 7 to 14 of one env, in a ring that has wrapped round.
    assert stored.obs.value[:, 0].tolist() == [10, 11, 12, 10, 11, 12, 10, 11]
    assert stored.next_obs.value[:, 0].tolist() == [11, 12, 13, 11, 12, 13, 11, 12]

    transition = agent.learner.n_step_transition(
        state.buffer.windows(np.arange(8)[::-1], np.zeros(8, int), 3)
    )
    values = transition.next_obs.value[..., None] * jnp.ones(2)  # V(s) = s.
    targets = agent.learner.td_target(transition, values, values)[:, 0].tolist()
    assert targets[:6] == ([1.75, 1.5, 1] if terminates else [3.375, 4.75, 7.5]) * 2
    assert targets[6:] == [1.5 + 0.25 * 12, 1 + 0.5 * 12]  # These reach the write head.

    assert run.eval_return == 3
    assert {
        (row["train/return"], row["train/length"])
        for row in metrics(run.run_dir)
        if "train/return" in row
    } == {(3, 3)}


@pytest.mark.parametrize("manager", ["jax", "base"])
def test_values_bootstrap_through_a_time_limit_but_not_a_termination(manager):
    for terminates, value in [(0, 2), (1, 1)]:
        run = train(
            f"{jax_env('Constant')} env.manager={manager} "
            f"+env.kwargs.terminates={terminates} {TINY} "
            "learner.gamma=0.5 learner.n_step=3 learner.lr=0.02 "
            "learner.target_every=40 train.steps=2000"
        )
        np.testing.assert_allclose(rlrun.load(run.run_dir).q_values(0), value, atol=0.02)


@pytest.mark.parametrize(("loop", "ending"), CASES[:-1])
def test_gae_on_count3(loop, ending):
    (env, limit_key), (terminates, limit) = ENVS[loop], ENDINGS[ending]
    run = train(
        f"{env} +env.kwargs.terminates={terminates} +env.kwargs.{limit_key}={limit} "
        "algo=onppo model.hidden=[] "
        "learner.gamma=0.5 learner.gae_lambda=1 learner.epochs=1 "
        "learner.minibatches=1 env.num_envs=2 "
        "train.rollout=7 train.steps=28 log.tensorboard=false"
    )
    agent, state = agent_and_state(run.run_dir)
    learner = with_methods(agent.learner, state_value=lambda _, params, obs: obs.value[:, 0])
    advantages, targets = learner.gae(None, agent.buffer.sample(state.buffer, 1, None, None))
    episode = [1.75, 1.5, 1] if terminates else [3.375, 4.75, 7.5]
    # The rollout begins at 11, and stops after the steps from 10 and 11.
    assert targets.tolist() == [[*episode[1:], *episode, 1.5 + 0.25 * 12, 1 + 0.5 * 12]] * 2
    assert (targets - advantages)[0].tolist() == [11, 12, 10, 11, 12, 10, 11]
