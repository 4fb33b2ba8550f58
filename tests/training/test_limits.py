"""`limits`: costs from the env to the batch, the controller, and what a run says of them."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.config.limits import Limit
from rlrun.core.metrics import FAULTS
from rlrun.core.types import AgentOutcomes, Batch
from rlrun.loops.evaluation import EpisodeStats
from rlrun.sweeps.search import _score
from rlrun.training import lagrangian
from support.helpers import (
    TINY,
    agent_and_state,
    assert_same_run,
    cli,
    config_of,
    history,
    metrics,
    setup_of,
    train,
    train_until,
)

JAX = "env=gym env.manager=jax env._target_=support.budget_envs:Offers"
PYTHON = "env=gym env.manager=base env.id=support.budget_envs:GymOffers"
BRIEF = f"{TINY} lagrangian.updates=5 lagrangian.episodes=4 eval.limit_episodes=6"


def test_a_limit_is_judged_on_the_mean_or_on_the_share():
    sums = np.array([0, 4, 10, 10.00001, 11, 13.0])
    found = Limit(10).judge(sums)
    assert (found["holds"], found["share_over"]) == (True, pytest.approx(2 / 6))
    # The standard deviation is √24.4, and Student's factor for five degrees of freedom 2.5706.
    assert found["interval"] == pytest.approx([8 - 5.184, 8 + 5.184], abs=1e-3)
    assert not Limit(7.9).judge(sums)["holds"]
    assert [Limit(10, share).judge(sums)["holds"] for share in (0.3, 0.4)] == [False, True]


def test_limits_are_read_with_dots_shares_and_null():
    config = config_of("limits.b=2 limits.a.x=-1 limits.c.max=3 limits.c.share=0.1 limits.d=null")
    assert config.limits_by_key == {"a.x": Limit(-1), "b": Limit(2), "c": Limit(3, 0.1)}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{JAX} limits.huors=3", "has big, hours, rent"),
        (f"{PYTHON} limits.huors=3", "has big, hours, rent in 5,000 steps"),
        (f"{PYTHON} limits.hours=3 eval.env.kwargs.key=days", "has big, days, rent"),
        (f"{PYTHON} limits.hours=3 env.kwargs.cost=high", "one finite number"),
        (f"{JAX} limits.hours=many", "limits.hours must be a finite number"),
        (f"{JAX} limits.hours.share=0.1", "limits.hours.max needs a value"),
        (f"{JAX} limits.hours.max=1 limits.hours.share=5", "limits.hours.share must be"),
        (f"{JAX} limits.hours=3 eval.episodes=0", "eval.episodes is 0"),
        (f"{JAX} limits.hours=3 algo=bc expert.policy=random", "an expert's data"),
    ],
)
def test_a_limit_that_cannot_work_is_refused_before_any_folder_is_made(line, message):
    with pytest.raises(rlrun.UsageError, match=message):
        train(line)
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize("env", [JAX, PYTHON, f"{PYTHON} env.manager=subprocess"])
def test_each_step_stores_its_own_costs_and_the_envs_own_reward(env):
    result = train(f"{BRIEF} {env} limits.hours=3 limits.big=50 limits.rent=99 policy.eps_end=1")
    steps = history(agent_and_state(result.run_dir)[1].buffer)
    accepts = steps.action[:, 0]
    assert 0 < accepts.mean() < 1
    np.testing.assert_array_equal(steps.costs, np.stack([7 * accepts, accepts, accepts * 0 + 1], 1))
    np.testing.assert_allclose(steps.reward, steps.obs.value[:, 0] * accepts)


def test_a_team_and_each_of_its_agents_pay_the_price_after_any_clipping():
    agent = setup_of(f"{TINY} {JAX} limits.hours=3 limits.rent=9 env.clip_reward=6").agent
    window = agent.blank_transitions()._replace(
        reward=np.float32([[10]]),
        costs=np.float32([[[3, 4]]]),
        agents=AgentOutcomes(np.float32([[[5, 15]]]), None, None),
    )
    state = agent.normalizer.init(1)
    priced = agent.normalizer.batch(state, Batch(window, None), np.float32([2, 0.5])).window
    assert (priced.reward.item(), priced.agents.reward.ravel().tolist()) == (-2, [-3, -2])


def test_an_infinite_cost_is_not_taken_for_none():
    with pytest.raises(rlrun.UsageError, match="one finite number"):
        rlrun.evaluate(
            None,
            f"{PYTHON} limits.big=9 limits.rent=9 env.kwargs.key=rent env.kwargs.cost=inf",
            policy="random",
        )


def test_few_episodes_cannot_show_that_a_small_share_holds():
    assert Limit(1, 0.01).excess(np.zeros(100)) < 0 < Limit(1, 0.01).excess(np.zeros(100), errors=2)


def test_a_search_does_not_reward_breaking_a_limit():
    def result(cost):
        found = Limit(10).judge(cost + np.array([-1.0, 0, 1]))
        return rlrun.Result(Path(), "finished", eval_return=cost, limits={"wear": found})

    assert [_score([result(8), result(cost)]) for cost in (10, 20)] == [9, None]


def settled(cost_at, limit, noise=0.2, unit=1.0):
    """The true mean cost at the end, for a policy that answers its price at once."""
    config, random = config_of("preset=none limits.c=1 train.steps=1000"), np.random.default_rng(0)

    def stats(price):
        costs = unit * (cost_at(price * unit) + noise * random.normal(size=20))
        returns, faults = random.normal(size=20), dict.fromkeys(FAULTS, 0)
        return EpisodeStats(returns, None, None, faults, {"info_sum/c": costs}, None, None)

    limit = limit._replace(max=limit.max * unit)
    multiplier = lagrangian.first_multiplier("c", limit, stats(0), gain=1)
    for step in range(20, 1001, 20):
        played = stats(multiplier.value)
        multiplier = lagrangian.next_multiplier(multiplier, "c", limit, played, config, step)
    return cost_at(multiplier.value * unit), multiplier.value


@pytest.mark.parametrize("unit", [1e-4, 1, 1e5])
@pytest.mark.parametrize(
    "cost_at",
    [lambda price: 4 / (1 + price), lambda price: np.clip(21 - 10 * price, 0, 4)],
    ids=["gentle", "steep"],
)
def test_the_controller_settles_just_under_the_limit_in_any_units(cost_at, unit):
    assert 0.88 < settled(cost_at, Limit(1), unit=unit)[0] < 1.02


def test_the_controller_leaves_room_for_a_share_and_ignores_a_slack_limit():
    # With a spread of 0.2, a tenth of the episodes lie 1.28 × 0.2 above the mean.
    assert settled(lambda price: 4 / (1 + price), Limit(1, 0.1))[0] == pytest.approx(0.71, abs=0.06)
    assert settled(lambda price: 4 / (1 + price), Limit(8))[1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("env", [JAX, PYTHON])
def test_a_run_with_limits_resumes_exactly_and_ignores_the_other_intervals(env):
    line = f"{BRIEF} {env} limits.hours=3 log.every=40"
    whole, stopped = train(line), train_until(line, 200)
    rlrun.resume(stopped)
    assert_same_run(stopped, whole.run_dir)

    def prices(run):
        return [row["multiplier/hours"] for row in metrics(run) if "multiplier/hours" in row]

    assert len(set(prices(stopped))) == 5
    assert prices(train(f"{line} eval.every=30 log.every=7").run_dir) == prices(stopped)


def test_an_impossible_limit_is_said_plainly_and_does_not_stop_the_run_early(caplog):
    output = cli(f"train {BRIEF} {JAX} limits.rent=5 train.stop_return=-1 eval.every=80 run_dir=r")
    result = json.loads(Path("r/result.json").read_text())
    assert "Limit NOT kept: rent averages 10 (95% interval 10 to 10)" in output.stdout
    assert "rent: 1 at an episode's end, 10 summed over it" in output.stdout
    assert "limit_not_met" in [warning["code"] for warning in result["warnings"]]
    assert (result["steps"], result["limits"]["rent"]["holds"]) == (400, False)
    assert rlrun.evaluate("r").limits == result["limits"]
    for checkpoint, warning in (("chosen", "does not keep"), ("last", "has not been checked")):
        rlrun.load("r", checkpoint)
        assert warning in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"{JAX} algo=ppo train.steps=60000",
        f"{JAX} algo=dqn train.steps=20000 model.hidden=[32] buffer=prioritized",
    ],
)
def test_a_run_keeps_its_limit_near_the_best_return(line):
    result = train(f"{line} limits.hours=4 limits.rent=20 learner.gamma=0.5 log.tensorboard=false")
    found = rlrun.evaluate(result.run_dir, "seed=1", episodes=3000)
    assert found.info_sum["hours"] < 4 * 1.03
    assert found.mean > 0.85 * 10 * 0.4 * 0.8


@pytest.mark.slow
def test_each_run_of_a_batch_has_its_own_limit():
    line = f"{JAX} algo=ppo train.steps=60000 learner.gamma=0.5 limits.hours=3,7 run_dir=sweep"
    assert cli(f"train -m {line} hydra.launcher.width=2 hydra.launcher.workers=1").exit_code == 0
    assert json.loads(Path("sweep/sweep.json").read_text())["batches"] == [[0, 1]]
    for file in Path("sweep").glob("*/result.json"):
        found = json.loads(file.read_text())["limits"]["hours"]
        assert found["mean"] == pytest.approx(0.94 * found["limit"], rel=0.12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "more",
    ["algo=sac", "algo=dqn model.memory=gru", "algo=dqn addon=rnd", "algo=dqn buffer=deque"],
)
def test_the_price_reaches_the_learner_with_other_options(more):
    """With no hours to spend, it stops accepting."""
    line = f"{BRIEF} {JAX} {more} train.steps=3000 learner.gamma=0 learner.lr=1e-2 limits.hours=0"
    assert train(f"{line} lagrangian.updates=30").limits["hours"]["holds"]
