"""The targets of agents that come and go, against values worked by hand. γ and λ are 1/2."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.core.types import Batch, Decision, LearnerState, Transition
from rlrun.envs.python.vector import Episode, Start
from rlrun.loops.records import read_obs, read_outcome
from support.batches import with_methods
from support.helpers import approx, setup_of, train

pytestmark = pytest.mark.extras

KEY = jax.random.key(0)
ENVS = {
    "pettingzoo": "env=pettingzoo env.manager=base env.id=support.shift_envs:Errand",
    "jax": "env=gym env.manager=jax env._target_=support.shift_envs:JaxErrand",
}
both_kinds = pytest.mark.parametrize("kind", ENVS)


def line_for(kind, **kwargs):
    return " ".join([ENVS[kind], *(f"+env.kwargs.{key}={x}" for key, x in kwargs.items())])


def played(line, steps):
    """The learner, and one window of `steps` steps in which every action is 1."""
    setup, action, rows = setup_of(f"{line} learner.gamma=0.5"), np.ones((1, 2), np.int32), []
    spaces = setup.agent.spaces
    if "pettingzoo" in line:
        envs = setup.env.open(1)
        obs = read_obs(spaces, envs.start({0: Start(Episode(0, Stream.ENV, 0, 0))}))
    else:
        state, step = setup.env.reset(KEY, 1), jax.jit(setup.env.step)
        obs = state.obs
    for _ in range(steps):
        if "pettingzoo" in line:
            records = envs.step(action)
            outcome, after = read_outcome(spaces, records), read_obs(spaces, records)
        else:
            state, outcome = step(state, action, KEY)
            after = state.obs
        rows.append(Transition.of(obs, Decision(action, np.zeros((1, 2))), outcome))
        obs = after
    window = jax.tree.map(lambda *x: np.stack(x, axis=1), *rows)
    return setup.agent.learner, Batch(window, np.ones((1, steps), bool))


def values(obs):
    """`[batch, agent]`: 8 for each step of the time that an agent sees."""
    return 8.0 * jnp.hstack([obs.value[f"['agents'][{name!r}]"] for name in ("temp", "staff")])


def ppo_targets(line, steps):
    """For `temp`: the critic's target at each step that it learns from."""
    learner, batch = played(f"{line} learner.gae_lambda=0.5", steps)

    def report(_, state, loss, samples, *more):
        return state, {"returns": samples.returns, "weight": samples.weight}

    rigged = with_methods(learner, state_value=lambda _, p, obs: values(obs), run_epochs=report)
    state = LearnerState({"policy": {"agent_0": {}}, "value": {"agent_0": {}}}, None)
    found = jax.jit(lambda b: rigged.learn(state, b, KEY, Step.at(0))[1].metrics)(batch)
    targets, weights = (np.asarray(found[name])[:, 0] for name in ("returns", "weight"))
    return {time: float(targets[time]) for time in np.flatnonzero(weights).tolist()}


def q_targets(line, starts=(0,)):
    """The targets of the windows that begin at `starts`, and who learns from each."""
    learner, batch = played(line, 40)
    windows = trees.each(lambda x: x[0, np.add.outer(starts, range(learner.window))], batch)
    rigged = with_methods(
        learner, q_outputs=lambda _, params, obs, key: values(obs)[..., None] * jnp.ones(2)
    )

    def targets(windows):
        transition = rigged.n_step_transition(windows)
        return rigged.targets({}, {}, transition, KEY), transition.valid

    return jax.device_get(jax.jit(targets)(windows))


@both_kinds
def test_gae_runs_on_while_an_agent_is_away(kind):
    # Back at step 3, it bootstraps from the mean of V = 24 and its pay.
    found = ppo_targets(f"{line_for(kind)} algo=mappo", steps=4)
    assert found == approx({0: (24 + 5) / 2 / 8, 3: 5})


@both_kinds
def test_gae_counts_pay_after_a_termination(kind):
    found = ppo_targets(f"{line_for(kind, how='terminated', paid_at=2)} algo=ippo", steps=8)
    assert found == approx({0: 5 / 4, 4: 5 / 4})


def test_gae_bootstraps_a_truncated_agent_and_leaves_out_later_pay():
    found = ppo_targets(f"{line_for('pettingzoo', how='truncated')} algo=ippo", steps=4)
    assert found == approx({0: 8 / 2})


def test_a_rollout_that_ends_while_an_agent_is_away_bootstraps_from_its_other_absences():
    # Its two steps away had the targets v / 2 and 24 / 2. So v = 8.
    found = ppo_targets(f"{line_for('pettingzoo')} algo=ippo", steps=5)
    assert found[4] == approx(8 / 2)


@both_kinds
@pytest.mark.parametrize(
    ("kwargs", "n_step", "temp", "staff"),
    [
        ({}, 1, 24 / 8, 8 / 2),
        ({"paid_at": 1}, 2, 5 / 2 + 24 / 8, 16 / 4),
        ({}, 4, 5 / 8, 0),
        ({"how": "terminated", "paid_at": 2}, 1, 5 / 4, 8 / 2),
    ],
)
def test_idqn_follows_each_agent_to_its_own_next_observation(kind, kwargs, n_step, temp, staff):
    line = f"{line_for(kind, **kwargs)} algo=idqn learner.n_step={n_step}"
    targets, valid = q_targets(line, starts=(0, 1))
    assert targets[0].tolist() == approx([temp, staff])
    assert valid.tolist() == [[True, True], [False, True]]


def test_a_soft_return_earns_entropy_only_where_its_agent_acts():
    line = f"{line_for('pettingzoo', back=2)} algo=idqn learner.n_step=3 learner.munchausen=true"
    learner, batch = played(line, 3)
    between = learner.n_step_transition(batch).between
    assert between.discount[0].T.tolist() == [[0, 1 / 4], [1 / 2, 1 / 4]]
    assert values(between.obs)[:, 1].tolist() == [8, 16]
    q = {"q_outputs": lambda _, params, obs, key: jnp.zeros((len(values(obs)), 2, 2))}
    bonus = (
        with_methods(learner, **q)
        .soft_policy({}, KEY)
        .bonus_between(learner.n_step_transition(batch))
    )
    assert (bonus[0] / bonus[0, 0]).tolist() == approx([1, 3])


def test_idqn_bootstraps_a_long_absence_from_the_others_in_its_batch():
    line = f"{line_for('pettingzoo', back=20, paid_at=20, length=21)} algo=idqn"
    # From step 19 its return is 160 / 2, and the first window ends after 17 steps.
    assert q_targets(line, starts=(0, 19))[0][0, 0] == approx(80 / 2**17)


@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("algo", ["vdn", "qmix"])
def test_a_team_bootstraps_with_its_truncated_agent(algo, n_step):
    line = f"{line_for('pettingzoo', how='truncated')} algo={algo} learner.n_step={n_step}"
    learner, batch = played(line, n_step)
    transition = learner.n_step_transition(batch)
    assert learner.team.alive(transition.next_obs.value).tolist() == [[True, True]]
    assert transition.bootstrap(values(transition.next_obs)[:, 0]).tolist() == [8 / 2]


@both_kinds
@pytest.mark.parametrize("how", ["away", "terminated"])
def test_a_teams_target_holds_the_pay_of_an_agent_that_is_out(kind, how):
    line = f"{line_for(kind, how=how, paid_at=1)} algo=vdn learner.n_step=2"
    assert q_targets(line)[0].item() == approx(5 / 2 / 2 + 16 / 4)


def test_vdn_has_a_value_while_no_agent_acts():
    learner = setup_of(f"{ENVS['jax']} algo=vdn").agent.learner
    nobody = trees.repeat(learner.spaces.blank_obs(), 1)
    assert learner.mix({}, nobody, jnp.array([[2.0, 4.0]])).tolist() == [3]


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["none", "gru model.memory_size=8 model.previous_action=true"])
def test_idqn_learns_which_action_pays_after_the_agent_has_terminated(memory):
    run = train(
        f"{line_for('jax', how='terminated', paid_at=2)} algo=idqn model.hidden=[16] "
        f"model.memory={memory} buffer.batch_size=16 learner.lr=0.01 learner.gamma=0.5 "
        "policy.eps_end=1 train.warmup=100 train.steps=1500 eval.episodes=2 log.tensorboard=false"
    )
    q = rlrun.load(run.run_dir).episode().q_values({"temp": 0, "staff": 0})["temp"]
    assert q.tolist() == approx([0, 5 / 4], abs=0.1)
