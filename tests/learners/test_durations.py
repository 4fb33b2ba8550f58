"""Steps that take unequal time, against values worked by hand with γ = 1/2."""

import jax.numpy as jnp
import numpy as np
import pytest

import rlrun
from rlrun.ops import returns, teams
from support.batches import trajectory
from support.helpers import cli, train

STAGES = (
    "env=simulation env.id=support.simulators:Stages env.manager=base preset=none "
    "learner.gamma=0.5 eval.episodes=1 eval.every=0 log.tensorboard=false"
)
REPLAY = "model.hidden=[32] learner.lr=0.01 train.steps=4000 train.warmup=100"
ROLLOUT = "model.hidden=[32] learner.lr=0.01 train.steps=8000 train.rollout=8"


def timed(duration, **ends):
    batch = trajectory([0, 1, 2], [0, 0, 0], [1, 2, 3], [1, 4, 8], **ends)
    return batch._replace(window=batch.window._replace(duration=jnp.float32([duration])))


@pytest.mark.parametrize(
    ("duration", "ends", "expected"),
    [
        ([2, 1, 3], {}, (1 + 4 / 4 + 8 / 8, 1 / 64)),
        ([0, 0, 1], {}, (13, 1 / 2)),
        ([2, 1, 3], {"truncated": [0, 1, 0]}, (2, 1 / 8)),
        ([2, 1, 3], {"terminated": [0, 1, 0]}, (2, 0)),
    ],
)
def test_n_step(duration, ends, expected):
    batch = timed(duration, **ends)
    steps = batch.window
    found = returns.n_step(
        steps.reward, steps.terminated, steps.truncated, batch.valid, 0.5, steps.duration
    )
    assert (found.reward.item(), found.discount.item()) == pytest.approx(expected)


def test_gae_discounts_by_time_and_decays_by_steps():
    found = returns.lambda_returns(timed([2, 1, 3]), jnp.float32([[4, 6, 16]]), 0.5, 0.5)
    third = 8 + 16 / 8
    second = 4 + (6 + third) / 2 / 2
    np.testing.assert_allclose(found[0], [1 + (4 + second) / 2 / 4, second, third], rtol=1e-6)


def test_an_agent_of_a_team_gets_the_same_returns():
    yes, column = jnp.ones((1, 3, 1), bool), lambda *x: jnp.float32(x).reshape(1, 3, 1)
    continues = yes.at[0, 2].set(False)
    steps = teams.AgentSteps(column(1, 4, 8), yes, ~yes, ~yes, yes, continues, column(2, 1, 3))
    found = teams.n_step(steps, 3, 0.5)
    assert (found.reward.item(), found.discount.item()) == pytest.approx((3, 1 / 64))
    found = teams.lambda_returns(steps, column(4, 6, 16), 0.5, 0.5)
    np.testing.assert_allclose(found.ravel(), [2.5, 8, 10], rtol=1e-6)


def slow(*lines):
    return [pytest.param(line, marks=pytest.mark.slow) for line in lines]


@pytest.mark.parametrize(
    "line",
    [
        f"algo=dqn {REPLAY} learner.n_step=2",
        *slow(
            f"algo=c51 {REPLAY} learner.v_min=0 learner.v_max=10",
            f"algo=pqn {ROLLOUT}",
            "algo=qsigma train.steps=4000",
            f"algo=r2d2 {REPLAY} train.steps=12000 model.memory_size=8 buffer.burn_in=0 "
            "buffer.sequence_length=3 learner.target_every=100",
        ),
    ],
)
def test_q_values_are_discounted_by_time(line):
    agent = rlrun.load(train(f"{STAGES} {line}").run_dir, "last")
    assert np.max(agent.episode().q_values(0)) == pytest.approx(3, abs=0.15)  # 5 without time.


@pytest.mark.slow
def test_state_values_are_discounted_by_time():
    agent = rlrun.load(train(f"{STAGES} algo=onppo {ROLLOUT}").run_dir, "last")
    assert [agent.value(obs) for obs in range(3)] == pytest.approx([3, 8, 8], abs=0.15)


def test_an_envs_info_gives_the_duration_or_is_refused():
    line = "check env=gym env.id=support.simulators:Walk env.manager=base algo=dqn"
    assert cli(f"{line} env.duration=time").exit_code == 0
    result = cli(f"{line} env.duration=tiem")
    assert result.exit_code == 2
    assert "info['tiem'] must be a time" in " ".join(result.output.split())
