import datetime
import json
import subprocess
import sys
from pathlib import Path

import pytest

from support.fake_runs import fake_runs
from support.helpers import REPO, TINY, cli, train


def started(days_ago, **overrides):
    moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=days_ago)
    return {"started": moment.isoformat(), "overrides": overrides}


@pytest.fixture
def runs():
    fake_runs("learner.lr=3e-4 tags=[paper]", [900], provenance=started(30))
    fake_runs("algo=ppo model.hidden=[8,8]", [-5], provenance=started(1, note="a\x1b[2J\nb"))
    fake_runs("env=gym env.id=mine:Shop", [70], provenance=started(3))
    fake_runs("", [0], "failed", provenance=started(2))
    Path("runs/3/result.json").write_text('{"status": "failed"}')


@pytest.mark.parametrize(
    ("line", "folders"),
    [
        ("", [1, 3, 2, 0]),
        ("--sort return", [0, 2, 1, 3]),
        ("runs --sort return --since 7d", [2, 1, 3]),
        ("--since 36h", [1]),
        ("--since 2000-01-01 --where learner.lr=3e-4 --where tags=paper", [0]),
        ("--where algo=ppo", [1]),
        ("--where model.hidden=[8,8]", [1]),
        ("--where env=cartpole --where status=finished", [1, 0]),
        ("--where env=mine:Shop", [2]),
        ("--where buffer=rollout", [1]),
        ("--where seed=7", []),
    ],
)
def test_runs_are_filtered_and_sorted(runs, line, folders):
    found = json.loads(cli(f"runs --json {line}").stdout)
    assert [run["run_dir"] for run in found] == [f"runs/{number}" for number in folders]


def test_a_run_is_one_line_whatever_its_text_and_a_damaged_one_hides_no_other(runs):
    Path("runs/0/config.yaml").write_text("env: [")
    result = cli("runs")
    assert len(result.stdout.splitlines()) == 4 and "\x1b" not in result.stdout
    assert "runs/0 is left out" in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--where learner.lrr=1", "Did you mean 'learner.lr'"),
        ("--where algo", "KEY=VALUE"),
        ("--since yesterday", "such as 30m"),
        ("nowhere", "no run in nowhere"),
    ],
)
def test_a_mistake_is_no_empty_answer(runs, line, message):
    result = cli(f"runs {line}")
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.slow
def test_a_real_run_shows_what_it_overrode():
    result = train(f"{TINY} learner.lr=0.25")
    row = cli("runs").stdout.splitlines()[1].split()
    assert row[0] == str(result.run_dir) and row[3:6] == ["cartpole", "dqn", "finished"]
    assert {"learner.lr=0.25", "model.hidden=[16]"} <= set(row)


def test_it_lists_the_first_releases_runs_without_importing_anything_slow():
    code = (
        "import sys; from rlrun.cli.app import app; app(sys.argv[1:], standalone_mode=False); "
        "assert not {'jax', 'numpy', 'hydra', 'omegaconf'} & set(sys.modules)"
    )
    folder = REPO / "tests/fixtures/format_1"
    command = [sys.executable, "-c", code, "runs", folder, "--json"]
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert len(found) == len(list(folder.rglob("result.json")))
