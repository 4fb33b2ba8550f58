"""Where the carry starts, ends and is read, on an env that shows 10, 11, 12 and 13."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.buffers.ring import Ring
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.types import Batch, Feedback
from support.helpers import (
    FROZEN,
    TINY,
    agent_and_state,
    approx,
    gym_env,
    history,
    jax_env,
    metrics,
    setup_of,
    train,
)

MEMORY = "model.memory=gru model.memory_size=8 model.previous_action=false"
REPLAY = f"{TINY} {MEMORY} {FROZEN} buffer.sequence_length=4 buffer.burn_in=2"
ROLLOUT = (
    f"preset=none algo=onppo {MEMORY} model.hidden=[16] env.num_envs=4 train.rollout=8 "
    "buffer.sequence_length=4 learner.epochs=1 eval.episodes=0 log.tensorboard=false"
)
EPISODE = [[10.0], [11.0], [12.0], [13.0]]


@pytest.mark.slow
@pytest.mark.parametrize("env", [jax_env("Count3"), gym_env("Count3")], ids=["JAX", "Python"])
@pytest.mark.parametrize("terminates", [False, True])
def test_the_carry_never_outlives_an_episode(env, terminates):
    run = train(f"{env} +env.kwargs.terminates={terminates} {REPLAY} model.previous_reward=true")
    stored = history(agent_and_state(run.run_dir)[1].buffer)
    shown, memory = stored.obs.value[:, 0], stored.obs.memory
    np.testing.assert_array_equal(memory.first, shown == 10)
    np.testing.assert_array_equal(memory.reward, shown != 10)
    assert not memory.carry["actor"][shown == 10].any()
    for later in (11, 12):  # The network is frozen, so every episode has the same carries.
        carries = memory.carry["actor"][shown == later]
        assert carries.all()
        np.testing.assert_allclose(carries, np.broadcast_to(carries[0], carries.shape), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("n_step", [1, 3])
def test_a_replay_bootstraps_with_the_episodes_own_carry_which_the_burn_in_restores(n_step):
    run = train(f"{jax_env('Count3')} {REPLAY} learner.n_step={n_step}").run_dir
    (agent, state), loaded = agent_and_state(run), rlrun.load(run)
    episode = loaded.episode()
    true_q = np.array([episode.q_values(obs) for obs in EPISODE])
    assert np.abs(true_q[3] - loaded.episode().q_values(EPISODE[3])).max() > 1e-4

    @jax.jit
    def replayed(state):
        batch = agent.buffer.sample(state.buffer, agent.window, jax.random.key(0), Step.at(0))
        # Two steps of burn-in reach back to each episode's start, so no stored carry counts.
        obs, carry = batch.window.obs, batch.window.obs.memory.carry
        spoilt = obs._replace(memory=obs.memory._replace(carry=trees.each(jnp.ones_like, carry)))
        batch = batch._replace(window=batch.window._replace(obs=spoilt))
        step = agent.learner.n_step_transition(agent.recurrence.for_learner(state.learner, batch))
        both = (step.obs, step.next_obs)
        return [(o.value[:, 0], agent.learner.forward(state.learner.params, o)[:, 0]) for o in both]

    (now, _), (later, _) = results = replayed(state)
    np.testing.assert_array_equal(later, np.minimum(now + n_step, 13))
    for shown, q in results:
        np.testing.assert_allclose(q, true_q[np.int32(shown) - 10], atol=1e-6)


@pytest.mark.slow
def test_ppo_bootstraps_a_time_limit_with_the_episodes_own_carry():
    run = train(f"{jax_env('Count3')} {ROLLOUT} {FROZEN} learner.gae_lambda=0 train.steps=64")
    (agent, state), loaded = agent_and_state(run.run_dir), rlrun.load(run.run_dir)
    episode = loaded.episode()
    values = np.array([episode.value(obs) for obs in EPISODE])
    assert abs(values[3] - loaded.episode().value(EPISODE[3])) > 1e-3

    @jax.jit
    def targets(state):
        batch = agent.buffer.sample(state.buffer, 1, jax.random.key(0), Step.at(0))
        batch = agent.recurrence.for_learner(state.learner, batch)
        return batch.window.obs.value[..., 0], agent.learner.gae(state.learner.params, batch)[1]

    shown, returns = targets(state)
    assert (shown == 12).any()
    np.testing.assert_allclose(returns, 1 + 0.99 * values[np.int32(shown) - 9], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["gru", "lstm", "flax.linen:SimpleCell"])
def test_ppos_first_ratio_is_1_across_episode_ends(memory):
    line = f"{jax_env('Lottery')} {ROLLOUT} model.memory={memory} model.previous_action=true"
    rows = metrics(train(f"{line} learner.minibatches=1 learner.lr=0.1 train.steps=640").run_dir)
    rows = [row for row in rows if "train/kl" in row]
    assert rows[-1]["train/episodes"] > 80 and rows[-1]["train/entropy"] < 0.69
    assert max(row["train/kl"] for row in rows) < 1e-7


def test_a_replayed_sequence_never_crosses_the_write_head():
    agent = setup_of(f"{jax_env('Count3')} {REPLAY} env.num_envs=1").agent
    blank = agent.blank_transitions()
    ring, add = Ring.empty(blank, 10), jax.jit(Ring.add)
    for time in range(25):
        ring = add(ring, blank._replace(reward=jnp.float32([time])))
    batch = ring.draw(200, agent.window, jax.random.key(0))
    assert batch.valid.all() and (np.diff(batch.window.reward) == 1).all()
    assert (batch.window.reward.min(), batch.window.reward.max()) == (15, 24)


def test_a_sequences_priority_mixes_its_largest_and_its_mean_error():
    recurrence = setup_of(f"{jax_env('Count3')} {REPLAY}").agent.recurrence
    valid = jnp.array([[True] * 6, [True] * 4 + [False] * 2])
    feedback = Feedback({}, jnp.array([1.0, 2, 3, 6, 1, 3, 50, 50]))
    errors = recurrence.for_buffer(Batch(None, valid), feedback).errors
    assert errors.tolist() == approx([0.9 * 6 + 0.1 * 3, 0.9 * 3 + 0.1 * 2])


def test_a_clones_data_has_the_start_of_each_episode_and_the_previous_reward():
    agent = setup_of(f"{jax_env('Count3')} {REPLAY} model.previous_reward=true").agent
    one = trees.each(lambda leaf: np.repeat(leaf[:1], 7, axis=0), agent.blank_transitions())
    steps = one._replace(reward=np.arange(1, 8, dtype="float32"), truncated=np.arange(7) % 4 == 2)
    memory = trees.each(lambda x: x[2:], agent.recurrence.of_recording(steps, 6).obs.memory)
    assert np.flatnonzero(memory.first).tolist() == [0, 3]
    assert memory.reward[1:].tolist() == [1, 2, 3, 4, 5, 6]
