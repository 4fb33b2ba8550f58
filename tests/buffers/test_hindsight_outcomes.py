"""A relabelled step is paid, and ends, as the env itself would have it under the new goal."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rlrun.core.clock import Step
from rlrun.core.types import Obs, Transition
from support.goal_variants import BITS, JAX, PYTHON, Bits
from support.helpers import agent_and_state, cli, history, setup_of, train

ACHIEVED, DESIRED = "['achieved_goal']", "['desired_goal']"
STEPS = 1500


def played(env, scale):
    def obs(observation):
        return Obs({f"[{key!r}]": value for key, value in observation.items()})

    before, steps = env.reset(seed=0)[0], []
    for action in np.random.default_rng(0).integers(BITS, size=(STEPS, 1)):
        after, reward, *ends, _ = env.step(action[0])
        steps.append(Transition(obs(before), action, None, obs(after), scale(reward), *ends))
        before = env.reset()[0] if any(ends) else after
    return jax.tree.map(lambda *leaves: np.stack(leaves)[:, None], *steps)


def relabelled(line, rules, scale=float):
    """Steps of random play under new goals, and whether each has reached its own."""
    options = " ".join(f"+env.kwargs.{key}={value}" for key, value in rules.items())
    sizes = f"env.num_envs=1 buffer.capacity={STEPS} buffer.batch_size={STEPS}"
    agent = setup_of(f"{line} {options} {sizes} buffer.relabel_share=1").agent

    @jax.jit
    def sample(steps):
        empty = agent.buffer.init(agent.blank_transitions())
        state, _ = jax.lax.scan(lambda *both: (agent.buffer.add(*both), None), empty, steps)
        return agent.buffer.sample(state, 1, jax.random.key(0), Step.at(0)).window

    steps = jax.tree.map(lambda x: np.asarray(x[:, 0]), sample(played(Bits(**rules), scale)))
    reached = (steps.next_obs.value[ACHIEVED] == steps.next_obs.value[DESIRED]).all(axis=-1)
    assert 0.2 < reached.mean() < 0.9
    return steps, reached


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "rules"),
    [
        (PYTHON, {}),
        (JAX, {"miss": -1, "crash": True}),
        (PYTHON, {"miss": -1, "ends": False}),
        (JAX, {"ends": False, "crash": True}),
        (PYTHON, {"dense": True, "fuel": 0.1}),
        (JAX, {"dense": True, "ends": False, "crash": True}),
        (JAX, {"fuel": 0.3}),
        (PYTHON, {"fuel": 0.1, "reads": "get"}),
        (JAX, {"fuel": 0.1, "reads": "get"}),
        (PYTHON, {"fuel": 0.1, "reads": "item", "miss": -1}),
        (JAX, {"fuel": 0.1, "reads": "item", "ends": False}),
        (PYTHON, {"ends": False, "moves": True}),
    ],
    ids=lambda value: {PYTHON: "python", JAX: "jax"}.get(str(value), str(value)),
)
def test_a_new_goal_gives_what_the_env_would_have_given(line, rules):
    steps, _ = relabelled(line, rules)
    env, value, action = Bits(**rules), steps.next_obs.value, steps.action[:, 0]
    results = map(env.result, value[ACHIEVED], value[DESIRED], action)
    reward, terminated, _ = map(np.array, zip(*results, strict=True))
    np.testing.assert_allclose(steps.reward, reward, atol=1e-6)
    # Where a crash also reached the old goal, nothing shows that it was one.
    unknown = env.crash and env.ends and (action == 0) & ~steps.terminated
    assert np.mean(unknown) < 0.01
    np.testing.assert_array_equal(steps.terminated | unknown, terminated)


def test_a_bonus_for_the_old_goal_is_not_paid_under_another():
    steps, reached = relabelled(JAX, {"bonus": 10})
    np.testing.assert_array_equal(steps.reward, reached)


def test_a_reward_wrapper_applies_to_the_new_goal_too():
    line = f"{PYTHON} env.wrappers=[{{_target_:ClipReward,max_reward:0.25}}]"
    steps, reached = relabelled(line, {}, scale=lambda reward: min(reward, 0.25))
    np.testing.assert_array_equal(steps.reward, 0.25 * reached)


@pytest.mark.parametrize("line", [PYTHON, JAX], ids=["python", "jax"])
@pytest.mark.parametrize("reads", ["is_success", "factor"])
def test_a_goal_whose_worth_is_in_info_is_refused(line, reads):
    result = cli(f"check {line} +env.kwargs.reads={reads} +env.kwargs.fuel=0.1")
    assert result.exit_code == 2 and "what a goal is worth" in result.stderr


@pytest.mark.slow
def test_six_bits_are_always_matched_and_no_value_is_above_the_one_reward():
    run = train(
        f"{JAX} model.hidden=[128] train.steps=20000 eval.every=0 eval.episodes=100 "
        "log.tensorboard=false"
    )
    assert run.eval_return == 1
    agent, state = agent_and_state(run.run_dir)
    values = agent.output(state.deployed, None, history(state.buffer.replay).obs)
    assert jnp.max(values) < 1.1
