"""The entropy of the steps within an n-step soft return."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import entr, logsumexp, softmax

from rlrun.core.clock import Step
from rlrun.ops.distributions import Categorical
from support.batches import learner_of, trajectory, with_methods, with_table
from support.helpers import approx, jax_env, metrics, setup_of, train

KEY = jax.random.key(0)
Q = np.float32([[0, 0, 0], [0, 1, 50], [1, 1, 2], [3, 0, 1]])
LEGAL = np.array([[[1, 1, 0]], [[1, 1, 1]], [[1, 0, 1]]], bool)
"""In the states 1, 2 and 3."""
LEGAL_Q = [q[legal[0]] for q, legal in zip(Q[1:], LEGAL, strict=True)]
H1, H2, _ = (entr(softmax(q / 2)).sum() for q in LEGAL_Q)
V1, V2, V3 = (2 * logsumexp(q / 2) for q in LEGAL_Q)
LINE = "learner.n_step=3 learner.gamma=0.5"

# The rewards are 1, 2 and 4, and the temperature is 2.
ENDS = [
    ({}, 3 + 0.5 * 2 * H1 + 0.25 * 2 * H2, 0.125 * V3),
    ({"terminated": [0, 0, 1]}, 3 + 0.5 * 2 * H1 + 0.25 * 2 * H2, 0),
    ({"terminated": [0, 1, 0]}, 2 + 0.5 * 2 * H1, 0),
    ({"truncated": [0, 1, 0]}, 2 + 0.5 * 2 * H1, 0.25 * V2),
    ({"truncated": [1, 0, 0]}, 1, 0.5 * V1),
]


def window(**ends):
    return trajectory([0, 1, 2], [0, 0, 0], [1, 2, 3], [1, 2, 4], next_mask=LEGAL, **ends)


def q_target(line, batch):
    learner = with_table(learner_of(f"{LINE} {line}"))
    return learner.targets(None, Q[:, None], learner.n_step_transition(batch), KEY).item()


@pytest.mark.parametrize(("ends", "reward", "bootstrap"), ENDS)
def test_soft_q_learning_earns_it_up_to_the_episodes_end(ends, reward, bootstrap):
    assert q_target("algo=sql learner.alpha=2", window(**ends)) == approx(reward + bootstrap)


def test_it_stops_at_the_newest_stored_step():
    batch = window()._replace(valid=np.array([[True, True, False]]))
    assert q_target("algo=sql learner.alpha=2", batch) == approx(2 + H1 + 0.25 * V2)


@pytest.mark.parametrize(
    "line", ["algo=sql learner.alpha=2", "learner.double=false learner.munchausen_temperature=2"]
)
def test_a_munchausen_return_also_has_the_mean_bonus_of_those_steps(line):
    policies = [softmax(q / 2) for q in LEGAL_Q]
    first, second, _ = (0.9 * p @ np.maximum(2 * np.log(p), -1) for p in policies)
    expected = 3 - 0.9 + 0.5 * (2 * H1 + first) + 0.25 * (2 * H2 + second) + 0.125 * V3
    assert q_target(f"{line} learner.munchausen=true", window()) == approx(expected)


@pytest.mark.parametrize("algo", ["sac", "tqc", "crossq"])
def test_the_critics_of_the_sac_family_are_given_it(algo):
    def policy(self, params, obs, key=None):
        return Categorical.of(jnp.asarray(Q)[obs.value] / 2, obs.mask)

    def note(self, state, transition, *_):
        raise StopIteration(transition.reward.item())

    learner = learner_of(f"algo={algo} {LINE} learner.initial_alpha=2 model.hidden=[]")
    learner = with_methods(learner, forward=policy, learn_critics=note)
    state = jax.eval_shape(learner.init, KEY)
    state = state._replace(training=state.training._replace(log_alpha=jnp.log(2.0)))
    for ends, reward, _ in ENDS:
        with pytest.raises(StopIteration) as noted:
            learner.learn(state, window(**ends), KEY, Step.at(1))
        assert noted.value.value == approx(reward)


def test_with_memory_each_state_between_has_its_own_history():
    agent = setup_of(
        f"{jax_env('Count3')} algo=sql {LINE} model.memory=gru model.hidden=[4] env.num_envs=1 "
        "buffer.sequence_length=2 buffer.burn_in=1 buffer.capacity=16 model.previous_action=false"
    ).agent

    @jax.jit
    def found_and_acted_on(values):
        def live(state, pair):
            obs = blank.obs._replace(value=pair[0], memory=state.memory)
            step = blank._replace(obs=obs, next_obs=blank.obs._replace(value=pair[1]))
            return agent.observe(state, step), learner.forward(state.learner.params, obs)[0]

        learner, blank = agent.learner, agent.blank_transitions()
        state, acted_on = jax.lax.scan(live, agent.init(KEY), (values[:-1], values[1:]))
        batch = state.buffer.windows(jnp.array([4]), jnp.array([0]), agent.window)
        batch = agent.recurrence.for_learner(state.learner, batch)
        between = learner.n_step_transition(batch).between
        return learner.forward(state.learner.params, between.obs), acted_on

    found, acted_on = found_and_acted_on(np.float32([1, -2, 3, 0, 2, -1]).reshape(6, 1, 1))
    # The windows start at the steps 1 and 2.
    np.testing.assert_allclose(found, acted_on[np.array([2, 3, 3, 4])], atol=1e-5)


@pytest.mark.parametrize(
    "algo", ["sql learner.alpha=1", "sac learner.initial_alpha=1 learner.tune_alpha=false"]
)
def test_the_learnt_value_is_the_soft_one(algo):
    run = train(
        f"{jax_env('Constant')} algo={algo} {LINE} model.hidden=[] learner.lr=0.03 learner.tau=0.5 "
        "learner.target_every=1 env.num_envs=1 train.steps=600 train.warmup=40 buffer.capacity=300 "
        "buffer.batch_size=8 eval.episodes=0 log.every=100 log.tensorboard=false"
    )
    # Q = 1 + γ (Q + log 2).
    q = [row["train/q"] for row in metrics(run.run_dir) if "train/q" in row]
    assert q[-1] == approx(2 + np.log(2), abs=0.03)
