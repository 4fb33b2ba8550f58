import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rlrun
from rlrun.runs.folder import claimed, folder_name, locked
from support.helpers import TINY, assert_same_run, cli, metrics, result_of, train, train_until


def test_the_files_of_a_run_and_a_command_that_runs_again():
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
    Path("notes.txt").write_text("a")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    Path("notes.txt").write_text("b")
    run = train(f"{TINY} 'exp_name=l’été $x' 'model.hidden=[16]'")  # noqa: RUF001
    files = {str(file.relative_to(run.run_dir)) for file in run.run_dir.rglob("[!.]*.*")}
    assert files == {
        *("config.yaml", "provenance.json", "metrics.jsonl", "result.json"),
        *(f"checkpoints/{which}.safetensors" for which in ("chosen", "last", "best")),
    }
    assert len({(run.run_dir / file).stat().st_mode for file in files}) == 1
    stored = result_of(run.run_dir)
    assert stored.pop("warnings") == run.warnings
    assert stored == {name: pytest.approx(getattr(run, name), abs=1e-3) for name in stored}
    assert (run.status, run.error, run.steps, run.updates) == ("finished", None, 400, 90)
    assert 0 < run.train_s + run.compile_s < run.wall_s

    provenance = json.loads((run.run_dir / "provenance.json").read_text())
    assert provenance["git"]["dirty"] and len(provenance["git"]["commit"]) == 40
    assert provenance["overrides"]["model.hidden"] == [16]
    assert provenance["format_version"] == 3
    assert cli(shlex.join(shlex.split(provenance["command"])[1:])).exit_code == 0
    assert_same_run(run.run_dir, f"{run.run_dir}-2")


def test_tensorboard_shows_the_log_once_also_after_a_resume():
    run = train_until(f"{TINY} log.tensorboard=true log.every=40", 200)
    rlrun.resume(run)
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for name in ("train/loss", "eval/return"):
        logged = [(row["step"], pytest.approx(row[name])) for row in metrics(run) if name in row]
        assert [(event.step, event.value) for event in events.Scalars(name)] == logged


def test_a_run_is_never_overwritten():
    train(f"{TINY} 'run_dir=my runs/é'")
    before = {file: file.read_bytes() for file in Path("my runs/é").rglob("*.*")}
    result = cli(f"train {TINY} 'run_dir=my runs/é' seed=1")
    assert result.exit_code == 2
    assert "already holds a run" in result.stderr
    assert before == {file: file.read_bytes() for file in Path("my runs/é").rglob("*.*")}


def test_runs_with_one_name_that_start_together_get_a_folder_each():
    def claim(_):
        with claimed(None, "same") as path:
            return path

    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(claim, range(16)))) == 16


@pytest.mark.parametrize(
    ("name", "expected"),
    [("../../etc", "etc"), ("a/b\n", "a-b"), ("..", "run"), ("é" * 200, "é" * 90)],
)
def test_a_name_stays_one_folder(name, expected):
    assert folder_name(name) == expected


def test_two_processes_cannot_write_one_run():
    run = train_until(TINY, 200)
    with locked(run):
        result = cli(f"resume {run}")
    assert result.exit_code == 2
    assert "in use" in result.stderr
    assert cli(f"resume {run}").exit_code == 0
