import json

import pytest

import rlrun
from support.helpers import TINY, assert_same_run, cli, config_of, metrics, train, train_until
from support.info_envs import JAX, MANAGERS, PYTHON

RAMP = "env.schedule.level=[[80,2.0],[240,12.0],[1000,50.0]]"
LINE = f"{TINY} {RAMP} env.num_envs=2 log.every=8 train.steps=240"


@pytest.mark.slow
@pytest.mark.parametrize("env", MANAGERS.values(), ids=MANAGERS)
def test_an_episode_keeps_the_value_of_the_step_at_which_it_began(env):
    *rows, evaluation = metrics(train(f"{env} {LINE}").run_dir)
    assert len(rows) == 30
    for row in rows:  # Each line holds the episodes that began eight steps before it.
        level = 2 + max(row["step"] - 8 - 80, 0) / 16
        assert (row["train/info/level"], row["train/info_sum/level"]) == (level, 4 * level)
        assert row["train/env/level"] == 2 + max(row["step"] - 80, 0) / 16
    assert evaluation["eval/info/level"] == 50


@pytest.mark.slow
@pytest.mark.parametrize("env", [JAX, PYTHON, MANAGERS["workers"]])
def test_it_resumes_exactly_from_within_an_episode(env, caplog):
    line = f"{env} {LINE} log.every=50"
    stopped = train_until(line, 100)
    rlrun.resume(stopped)
    assert_same_run(stopped, train(line).run_dir)
    assert "did not replay" not in caplog.text


def test_an_integer_stays_one_and_an_evaluation_can_choose_its_value():
    run = train(f"{PYTHON} {LINE} env.schedule.size=[[0,1],[2e2,4]]").run_dir
    assert {row.get("train/info/size") for row in metrics(run)} == {None, 1, 2, 3, 4}
    found = json.loads(cli(f"eval {run} env.kwargs.level=3 --json").stdout)["info"]
    assert (found["level"], found["size"]) == (3, 4)


@pytest.mark.slow
def test_a_sweep_over_seeds_follows_it_in_one_batch():
    assert cli(f"train -m {JAX} {LINE} seed=0,1 run_dir=sweep").exit_code == 0
    for run in json.loads(cli("runs sweep --json").stdout):
        assert metrics(run["run_dir"])[-2]["train/info/level"] == 11.5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PYTHON} env.schedule.levl=[[0,1.0]]", "Did you mean 'level'"),
        (f"{JAX} env.schedule.size=[[0,1]]", "no float field of the env"),
        (f"{PYTHON} env.schedule.level=[[5,1],[5,2]]", "rising steps"),
        (f"{PYTHON} env.schedule.level=[0,1]", "list of [step, number]"),
        (f"{PYTHON} env.schedule.level=[[0,nan]]", "list of [step, number]"),
    ],
)
def test_a_schedule_that_cannot_work_is_refused(line, message):
    result = cli(f"train {line}")
    assert result.exit_code == 2 and message in result.stderr


def test_null_turns_a_schedule_off():
    assert config_of(f"{PYTHON} env.schedule.level=null").env.schedule == {}
