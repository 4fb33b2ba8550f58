"""A return from logs alone, on tasks whose true values are known."""

import json
from pathlib import Path

import numpy as np
import pytest

import rlrun
from support.budget_envs import GymOffers, always, upper_half
from support.helpers import TINY, cli, train
from support.known_logs import MACHINE, STEERING, STOCK, either, offers

OFFERS = "env=gym env.id=support.budget_envs:GymOffers"


def coverage(task, episodes, repeats):
    """The share of intervals that hold the truth, and their reach as a share of the truth."""
    truth, found = task.truth(40_000), [task.estimate(episodes, seed) for seed in range(repeats)]
    intervals = np.array([each.interval or (np.nan, np.nan) for each in found])
    covers = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
    return covers.mean(), np.nanmedian(np.diff(intervals)) / 2 / abs(truth)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "episodes", "repeats", "widest"),
    [
        (MACHINE, 60, 100, 0.06),
        (offers(6), 200, 10, 0.35),
        (STOCK, 60, 10, 0.15),
        (STOCK._replace(policy=either(3)), 60, 10, 0.15),
        (STEERING, 150, 10, 0.5),
    ],
    ids=["machine", "offers", "stock", "random", "steering"],
)
def test_the_interval_covers_the_truth(task, episodes, repeats, widest):
    covered, reach = coverage(task, episodes, repeats)
    assert covered >= (0.85 if repeats >= 100 else 0.7) and reach < widest  # Few vary by chance.


def above(level):
    return lambda obs, random: (obs[:, 0] > level).astype(int)


@pytest.mark.parametrize(
    "task",
    [
        MACHINE._replace(logger=above(2)),
        MACHINE._replace(logger=above(9)),
        offers(6)._replace(logger=above(0.5)),
        # It explores, but only where the policy does not need that.
        offers(2)._replace(
            logger=lambda obs, random: (obs[:, 0] > 0.5) * (random.random(len(obs)) < 0.15)
        ),
        offers(2)._replace(logger=above(0.5), policy=above(0.35)),
        STEERING._replace(logger=lambda obs, random: np.clip(-0.3 * obs[:, 0], -1, 1)),
    ],
)
def test_a_policy_that_the_logs_do_not_cover_is_refused(task):
    found = task.estimate(100, seed=0)
    assert (found.supported, found.mean, found.interval) == (False, None, None)
    assert "do not cover" in found.reason


def corridor(name, ends="truncated", lengths=(4,), episodes=24):
    """Action 1 pays the number of the room, and moves to room 1 for good. 0 pays nothing."""
    random, rows = np.random.default_rng(0), ["episode,obs,action,reward,terminated,truncated"]
    for episode in range(episodes):
        room, length = 0, lengths[episode % len(lengths)]
        for step in range(length):
            action, is_last = random.integers(2), step == length - 1
            flags = [int(is_last and ends == each) for each in ("terminated", "truncated")]
            rows.append(",".join(map(str, [episode, room, action, room * action, *flags])))
            room = max(room, action)
    Path(name).write_text("\n".join(rows))
    return name


@pytest.mark.parametrize("ends", ["truncated", "terminated"])
def test_a_time_limit_sets_the_horizon_and_is_no_end(ends):
    found = rlrun.evaluate(policy=always, data=corridor("logs.csv", ends))
    assert (found.mean, found.horizon, found.episodes) == (pytest.approx(3), 4, 24)
    longer = rlrun.evaluate(policy=always, data="logs.csv", overrides="eval.max_steps=50")
    assert longer.mean == pytest.approx(49)


def test_what_cannot_be_told_has_its_reason():
    def reason(policy=always, **options):
        return rlrun.evaluate(policy=policy, data=corridor("logs.csv", **options)).reason

    assert "eval.max_steps" in reason(lengths=(3, 4, 5, 6))
    assert "needs 20 episodes" in reason(episodes=19)
    assert "do not cover" in reason(lambda obs: 2)
    assert "do not cover" in reason(lambda obs: 0.5)


def test_single_transitions_in_any_order_are_refused():
    Path("logs.csv").write_text("obs,action,reward,next_obs,terminated\n0,1,0,1,0\n0,0,0,0,1\n")
    with pytest.raises(rlrun.UsageError, match="whole episodes"):
        rlrun.evaluate(policy=always, data="logs.csv")


@pytest.mark.slow
@pytest.mark.extras
@pytest.mark.parametrize("data", ["logs.csv", "logs-v0"])
def test_the_command_agrees_with_the_env(data):
    assert cli(f"collect --policy random {OFFERS} --episodes 150 --out {data}").exit_code == 0
    line = f"eval --policy support.budget_envs:upper_half --data {data} --json"
    found = json.loads(cli(line).stdout)
    assert found["supported"] and found["interval"][0] < 3.75 < found["interval"][1] < 4.3
    assert rlrun.evaluate(policy=upper_half, env=GymOffers, data=data).mean == found["mean"]


@pytest.mark.slow
@pytest.mark.extras
def test_an_offline_run_with_no_env_reports_its_estimate():
    data = "logs.csv"
    assert cli(f"collect --policy random {OFFERS} --episodes 150 --out {data}").exit_code == 0
    output = cli(f"train algo=iql expert.data_path={data} train.steps=300 run_dir=run").stdout
    result = json.loads(Path("run/result.json").read_text())
    truth = rlrun.evaluate("run", OFFERS, episodes=1000).mean
    assert result["estimate"]["interval"][0] < truth < result["estimate"]["interval"][1]
    assert result["eval_return"] == rlrun.evaluate("run", data=data).mean
    assert "Estimated return" in output

    train(f"{TINY} {OFFERS} model.memory=gru run_dir=memory")
    assert "memory" in rlrun.evaluate("memory", data=data).reason
