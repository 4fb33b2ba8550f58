"""Every relabelled step is checked against the episode that it came from."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.core.clock import Step
from rlrun.core.types import Feedback
from rlrun.tasks.cue import ACTIONS, CUES, GoalCue
from support.helpers import TINY, approx, assert_same_state, cli, setup_of, train

LINE = "env=gym env.manager=base env.id=support.goal_envs:Line buffer=her"
ACHIEVED, DESIRED = "['achieved_goal']", "['desired_goal']"
GOAL, STEPS, EPISODE = -1, 47, 5


def filled(line):
    """Step t of the env e achieves t + 100e. Episodes end by turns in each of three ways."""
    agent = setup_of(f"{LINE} env.num_envs=2 buffer.capacity=48 buffer.batch_size=48 {line}").agent
    buffer, blank, add = agent.buffer, agent.blank_transitions(), jax.jit(type(agent.buffer).add)
    state = buffer.init(blank)
    for time in range(STEPS):
        episode, is_last = time // EPISODE, time % EPISODE == EPISODE - 1
        place, goal = jnp.array([[time], [time + 100.0]]), jnp.full((2, 1), GOAL, float)
        obs, next_obs = (
            each._replace(value=dict.fromkeys(each.value, x) | {DESIRED: goal})
            for each, x in ((blank.obs, place - 1), (blank.next_obs, place))
        )
        terminated, truncated = (jnp.full(2, is_last and episode % 3 == n) for n in (0, 1))
        step = blank._replace(
            obs=obs, next_obs=next_obs, terminated=terminated, truncated=truncated
        )
        state = add(buffer, state, step)
        if is_last and episode % 3 == 2:  # As when a run resumes in an env that does not replay.
            state = buffer.truncate(state, jnp.ones(2, bool))
    return agent, state


def drawn(agent, state):
    sample = jax.jit(lambda key: agent.buffer.sample(state, agent.window, key, Step.at(0)))
    batches = [sample(key) for key in jax.random.split(jax.random.key(0), 40)]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *batches)


def places_and_goals(obs):
    return (obs.value[key][..., 0] for key in (ACHIEVED, DESIRED))


@pytest.mark.parametrize(
    ("strategy", "alpha"), [("future", "null"), ("final", "null"), ("future", 1)]
)
def test_a_new_goal_is_one_that_the_same_episode_went_on_to_achieve(strategy, alpha):
    steps = drawn(*filled(f"buffer.strategy={strategy} buffer.alpha={alpha}")).window
    place, goal = places_and_goals(steps.next_obs)
    np.testing.assert_array_equal(steps.obs.value[DESIRED][..., 0], goal)
    is_new, time = goal != GOAL, place % 100
    assert is_new.mean() == approx(0.8, abs=0.03)
    steps_left = np.minimum(EPISODE - 1 - time % EPISODE, STEPS - 1 - time)
    pairs = set(zip(steps_left[is_new], (goal - place)[is_new], strict=True))
    future = {(left, ahead) for left in range(EPISODE) for ahead in range(left + 1)}
    assert pairs == (future if strategy == "future" else {(n, n) for n in range(EPISODE)})
    np.testing.assert_array_equal(steps.reward, goal == place)
    crashed = time % (3 * EPISODE) == EPISODE - 1  # No goal explains that termination.
    np.testing.assert_array_equal(steps.terminated, (goal == place) | crashed)


def test_with_memory_each_episode_in_a_sequence_gets_a_goal_of_its_own():
    memory = "model.memory=gru model.previous_reward=true buffer.sequence_length=10"
    steps = drawn(*filled(f"{memory} buffer.strategy=final buffer.relabel_share=1")).window
    place, goal = places_and_goals(steps.next_obs)
    last = np.minimum((place % 100 // EPISODE + 1) * EPISODE, STEPS) - 1
    np.testing.assert_array_equal(goal, place // 100 * 100 + last)
    assert steps.reward.any() and (np.diff(place) == 1).all()
    np.testing.assert_array_equal(steps.next_obs.memory.reward, goal == place)
    np.testing.assert_array_equal(steps.obs.memory.reward[:, 1:], steps.reward[:, :-1])


def test_priorities_decide_which_steps_get_a_new_goal():
    agent, state = filled("buffer.alpha=1 buffer.beta_start=1 buffer.min_priority=1")
    batch = drawn(agent, state)
    is_favoured = next(places_and_goals(batch.window.next_obs))[:, 0] == 140
    errors = Feedback({}, 46.0 * is_favoured)  # As much priority as the other 47 steps have.
    batch = drawn(agent, agent.buffer.reprioritize(state, batch, errors))
    place, goal = (each[:, 0] for each in places_and_goals(batch.window.next_obs))
    assert (place == 140).mean() == approx(0.5, abs=0.02)
    assert set(goal[place == 140]) == {GOAL, 140, 141, 142, 143, 144}
    np.testing.assert_allclose(batch.weight, np.where(place == 140, 1 / 47, 1), rtol=1e-5)


@pytest.mark.parametrize("kind", ACTIONS)
def test_the_probes_goals_pay_what_its_steps_pay(kind):
    probe, key = GoalCue(kind), jax.random.key(0)
    space, rewards = probe.spaces.action, []
    for cue in range(CUES):
        # Another cue's right action is a wrong one here. The next cue's is masked.
        for answered in {cue, 0}:
            right = probe.goal(jnp.int32(answered))
            action = space.decode(right if probe.spaces.box else right.astype(int), jnp)
            outcome = probe.step((jnp.int32(cue), jnp.int32(0)), action, key)[1]
            assert probe.compute_reward(**outcome.next_obs, info={}) == approx(outcome.reward)
            rewards.append(outcome.reward == approx(1))
    assert sum(rewards) == CUES


def test_an_n_step_return_ends_at_the_new_goal():
    agent, state = filled("learner.n_step=3 learner.gamma=0.5 buffer.relabel_share=1")
    step = agent.learner.n_step_transition(drawn(agent, state))
    before, goal = places_and_goals(step.obs)
    distance = goal - before
    assert set(distance) == {1, 2, 3, 4, 5}
    np.testing.assert_array_equal(step.reward, (distance <= 3) * 0.5 ** (distance - 1))
    np.testing.assert_array_equal(step.discount, (distance > 3) * 0.5**3)


def test_a_step_that_reached_its_old_goal_is_bootstrapped_under_another():
    agent = setup_of(f"{LINE} env.num_envs=1").agent  # Its blank step has reached its goal.
    arrived = agent.blank_transitions()._replace(reward=jnp.ones(1), terminated=jnp.ones(1, bool))
    step = agent.buffer.relabel(arrived, jnp.full((1, 1), 7.0))
    assert (step.reward, step.terminated, step.truncated) == (0, False, True)


@pytest.mark.slow
def test_it_learns_a_python_goal_env_and_resumes_exactly():
    line = (
        f"{LINE} model.hidden=[32] learner.lr=0.01 learner.gamma=0.8 learner.target_every=40 "
        "train.warmup=100 policy.eps_decay_steps=500 learner.lr_decay_steps=3000 eval.episodes=20"
    )
    whole, half = train(f"{line} train.steps=3000"), train(f"{line} train.steps=1004")
    assert rlrun.resume(half.run_dir, "train.steps=3000").eval_return == 1
    assert_same_state(whole.run_dir, half.run_dir)


@pytest.mark.slow
def test_a_jax_goal_env_trains_in_a_batched_sweep():
    assert "2 of 2 runs finished" in cli(f"train -m env=bitflip buffer=her {TINY} seed=0,1").output


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("env=cartpole buffer=her", "compute_reward"),
        ("env=gym env.id=Taxi-v4 buffer=her", "achieved_goal and desired_goal"),
        (LINE.replace("Line", "NeedsInfo"), "reads info['cost']"),
        ("env=bitflip buffer=her algo=pqn", "buffer"),
    ],
)
def test_what_has_no_hindsight_is_refused(line, reason):
    result = cli(f"check {line}")
    assert result.exit_code == 2 and reason in result.stderr
