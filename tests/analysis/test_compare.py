import csv
import dataclasses
import json
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
import yaml
from rich.text import Text
from scipy import stats

from rlrun.runs.folder import RunFolder
from support.fake_runs import compare, fake_runs
from support.helpers import cli


def test_a_group_is_named_also_by_a_default_that_the_first_release_had_no_key_for():
    fake_runs("learner.optimizer=adam", [2])
    fake_runs("learner.optimizer=sgd", [1])
    labels = [group["overrides"] for group in json.loads(compare("runs --json").stdout)]
    assert labels == [["learner.optimizer=adam"], ["learner.optimizer=sgd"]]


def test_groups_are_ranked_by_iqm_and_unfinished_runs_count_in_nothing():
    fake_runs("learner.lr=0.1", [10, 20, 30, 40, 1000])
    fake_runs("learner.lr=0.2", [50, 60, 70, 80, 95])
    fake_runs("learner.lr=0.2 log.every=7 exp_name=other", [-999], "interrupted", first_seed=9)
    fake_runs("learner.lr=0.3", [5000], "failed")
    best, second, failed = json.loads(compare("runs runs/0 --json").stdout)
    assert (best["overrides"], best["runs"], best["unfinished"]) == (["learner.lr=0.2"], 5, 1)
    assert (best["iqm"], second["iqm"]) == (70, stats.trim_mean([10, 20, 30, 40, 1000], 0.25))
    assert 50 <= best["ci_low"] < 70 < best["ci_high"] <= 95
    assert second["p_best_better"] == 0.8
    assert (failed["runs"], failed["iqm"], failed["ci_low"]) == (0, None, None)
    table = compare().stdout
    assert all(
        word in table
        for word in ("95% bootstrap", "+1 interrupted", "+1 failed", "No clear difference")
    )


@pytest.mark.parametrize(
    ("seeds", "verdict"), [(3, "too few seeds to tell"), (5, "algo=mddqn is better")]
)
def test_the_verdict_names_the_option_and_not_what_follows_from_it(seeds, verdict):
    fake_runs("algo=dqn", range(seeds))
    fake_runs("algo=mddqn", range(100, 100 + seeds))
    assert verdict in compare().stdout


def test_a_repeated_seed_is_no_new_sample():
    for _ in range(4):
        fake_runs("", [7])
    result = compare("runs --json")
    assert json.loads(result.stdout)[0]["runs"] == 1
    assert "not counted" in result.stderr


def test_envs_are_not_ranked_against_each_other():
    fake_runs("env=cartpole", [500] * 5)
    fake_runs("env=maze", [1] * 5)
    assert "different envs cannot be compared" in compare().stdout


def test_names_stay_text_in_a_spreadsheet_a_terminal_and_a_plot():
    fake_runs("env=gym \"env.id='=1+1'\" \"+env.kwargs.a='[red]\x1b[2J$x^$'\"", [-3, -5])
    fake_runs("env=gym \"env.id='=1+1'\" +env.kwargs.a=b", [-8, -9])
    first, _ = csv.DictReader(compare("runs --csv").stdout.splitlines())
    assert (first["env"], first["iqm"]) == ("'=1+1", "-4.0")
    assert "[red]" in compare().stdout and "\\x1b" in compare().stdout
    compare("runs --plot curves.svg")


def test_the_plot_has_a_line_and_a_band_for_each_group():
    fake_runs("learner.lr=0.1", [10, 20, 30])
    fake_runs("learner.lr=0.2", [50, 60, 70])
    compare("runs --plot figures/curves.png")
    pixels = matplotlib.image.imread("figures/curves.png")[..., :3]
    for colour in np.array([(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)]) / 255:
        for shade in (colour, 1 - 0.18 * (1 - colour)):
            assert (np.abs(pixels - shade).max(axis=-1) < 0.01).sum() > 500
    assert cli("compare runs --plot curves.doc").exit_code == 2
    assert cli("compare nowhere").exit_code == 2


def test_any_metric_ranks_the_groups_in_either_direction():
    fake_runs("learner.lr=0.1", [71, 72, 79, 78])  # Their costs are 1, 2, 2 and 1.
    fake_runs("learner.lr=0.2", [5, 6, 12, 13])
    by_cost = json.loads(compare("runs --metric cost --json").stdout)
    assert [(group["iqm"], group["best_run"]) for group in by_cost] == [
        (5.5, "runs/5"),
        (1.5, "runs/1"),
    ]
    result = compare("runs --metric cost --minimize --json --plot cost.svg")
    best, second = json.loads(result.stdout)
    assert (best["iqm"], best["best_run"], second["p_best_better"]) == (1.5, "runs/0", 1)
    assert "learner.lr=0.1 is better" in result.stderr and "cost" in Path("cost.svg").read_text()
    assert "Did you mean 'eval/return'" in cli("compare runs --metric return").stderr


def test_the_table_fits_the_screen_and_names_each_groups_best_run(monkeypatch):
    for width in range(1, 31):
        fake_runs(f"model.hidden=[{width},{width}] learner.lr=0.00{width}1", [width, width + 0.5])
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "80", "LINES": "24"}.items():
        monkeypatch.setenv(name, value)
    lines = Text.from_ansi(compare().stdout).plain.splitlines()
    assert sum(len(line) // 81 + 1 for line in lines) < 24
    assert (
        "runs/" in lines[2] + lines[1]
        and lines[4].split()[-1] == "59"
        and "--all" in "".join(lines)
    )
    assert "model.hidden=[1,1]" in compare("runs --all").stdout


RISING, TO_FIVE = "env.schedule.g=[[0,2],[99,10]]", "env.schedule.g=[[0,2],[99,5.0]]"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "is_one_task"),
    [
        (RISING, TO_FIVE, False),
        ("", TO_FIVE, False),
        ("", RISING, True),  # 10 is the default.
        ("+env.kwargs.g=5", TO_FIVE, True),
        (RISING, f"{TO_FIVE} +eval.env.kwargs.g=10.0", True),
        ("+env.kwargs.g=1 +eval.env.kwargs.g=3", "+env.kwargs.g=2 +eval.env.kwargs.g=3", True),
        ("+env.kwargs.g=3", "+eval.env.kwargs.g=3", True),
        ("+env.kwargs.g=3", "+env.kwargs.g=3 +eval.env.kwargs.g=4", False),
        ("env.wrappers=[ClipAction] +eval.env.wrappers=[]", "", True),
        ("env.wrappers=[ClipAction]", "", False),
        ("env=acrobot +eval.env.name=cartpole", "env=cartpole", True),
        ("+eval.env.name=acrobot", "", False),
        ("eval.max_steps=5", "", False),
    ],
)
def test_a_task_is_the_env_that_evaluated_it(first, second, is_one_task):
    fake_runs(f"env=pendulum {first}", [5, 6, 7, 8])
    fake_runs(f"env=pendulum {second}", [1, 2, 3, 4])
    best, other = json.loads(compare("runs --json").stdout)
    assert (best["task"] == other["task"]) == is_one_task
    assert other["p_best_better"] == (1 if is_one_task else None)
    assert best["overrides"] != other["overrides"]


def test_for_a_metric_of_training_the_task_is_the_env_that_trained_it():
    for g in (1, 2):
        fake_runs(f"env=pendulum +env.kwargs.g={g} +eval.env.kwargs.g=3", [g])
    for file in Path("runs").glob("*/metrics.jsonl"):
        file.write_text('{"step": 1, "train/return": 1}\n')
    groups = json.loads(compare("runs --json --metric train/return").stdout)
    assert {group["task"] for group in groups} == {f"Pendulum-v1 env.kwargs.g={g}" for g in (1, 2)}


@pytest.mark.parametrize(("algo", "is_suggested"), [("dqn", True), ("ppo", False)])
def test_scoring_across_envs_is_suggested_where_it_works(algo, is_suggested):
    fake_runs("env=cartpole algo=dqn", [1])
    fake_runs(f"env=acrobot algo={algo}", [1])
    assert ("--across-envs" in compare().stdout) == is_suggested
    assert (cli("compare runs --across-envs").exit_code == 0) == is_suggested


@pytest.mark.parametrize(("normalizes", "groups"), [("false", 1), ("true", 2)])
def test_a_run_of_an_earlier_format_stands_apart_only_by_what_has_an_effect(normalizes, groups):
    fake_runs(f"env.normalize_obs={normalizes}", [1, 2])
    stored = yaml.safe_load((file := Path("runs/0/config.yaml")).read_text())
    del stored["format_version"], stored["env"]["clip_obs"], stored["init"]["fix_normalizer"]
    file.write_text(yaml.safe_dump(stored))
    assert len(json.loads(compare("runs --json").stdout)) == groups


def test_zero_sum_games_are_ranked_by_their_sides_returns_among_random_others():
    for number, score in enumerate([0.25, 0.75]):
        fake_runs(f"learner.lr={score}", [0])
        folder = RunFolder(Path("runs", str(number)))
        sides = {"white": {"against_random": score, "random_return": 0}}
        folder.write_result(dataclasses.replace(folder.read_result(), sides=sides))
        folder.metrics_file.write_text(json.dumps({"step": 1, "eval/against_random": score}) + "\n")
    assert [group["iqm"] for group in json.loads(compare("runs --json").stdout)] == [0.75, 0.25]
