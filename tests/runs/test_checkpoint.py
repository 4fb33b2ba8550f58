import json
import resource
import shutil
import signal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

import rlrun
from rlrun.buffers.ring import Ring
from rlrun.runs import checkpoint, checksums
from rlrun.runs.files import FORMAT_VERSION
from support.helpers import (
    REPO,
    TINY,
    assert_same_run,
    cli,
    metrics,
    result_of,
    tensors,
    train,
    train_until,
)
from support.shop import write_logs


def truncated(path):
    path.write_bytes(path.read_bytes()[:-9])


def emptied(path):
    path.write_bytes(b"")


def foreign(path):
    save_file({"weight": np.zeros(2)}, path)


def newer(path):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | {"format_version": str(FORMAT_VERSION + 1)}
    save_file(tensors(path.parents[1]), path, metadata)


def incomplete(path):
    with safe_open(path, "numpy") as file:
        metadata = file.metadata()
    kept = {k: v for k, v in tensors(path.parents[1]).items() if "bias" not in k}
    del metadata[checksums.KEY]
    save_file(kept, path, metadata | {checksums.KEY: checksums.of_arrays(metadata, kept)})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncated, "truncated"),
        (emptied, "truncated"),
        (foreign, "not a checkpoint of rlrun"),
        (newer, "newer than this rlrun"),
        (incomplete, "it lacks"),
    ],
)
def test_a_bad_checkpoint_is_refused_by_name_and_nothing_changes(damage, message):
    run = train_until(TINY, 200)
    damage(run / "checkpoints/last.safetensors")
    before = {file: file.read_bytes() for file in run.rglob("[!.]*.*")}
    for command in ("resume", "eval"):
        result = cli(f"{command} {run}")
        assert result.exit_code == 2
        assert message in result.stderr and "last.safetensors" in result.stderr
    assert before == {file: file.read_bytes() for file in run.rglob("[!.]*.*")}


def test_the_checkpoint_of_another_run_is_refused():
    run, other = train_until(TINY, 200), train_until(f"{TINY} seed=1", 200)
    shutil.copy(other / "checkpoints/last.safetensors", run / "checkpoints")
    with pytest.raises(rlrun.UsageError, match="saved with another seed"):
        rlrun.resume(run)


def test_best_holds_only_what_acting_needs():
    run = train(TINY).run_dir
    assert tensors(run, "best").keys() == tensors(run, prefix="actor/").keys()


def test_a_full_disk_leaves_the_previous_checkpoint():
    line = f"{TINY} checkpoint.every=100"
    whole, run = train(line).run_dir, train_until(line, 200)
    before = (run / "checkpoints/last.safetensors").read_bytes()
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(
            rlrun.RunError, match=r"Could not save .*File too large.*previous checkpoint is intact"
        ):
            rlrun.resume(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert result_of(run)["status"] == "failed"
    assert [file.read_bytes() for file in (run / "checkpoints").iterdir()] == [before]
    rlrun.resume(run)
    assert_same_run(run, whole)


FIXTURES = REPO / "tests" / "fixtures"


def test_each_earlier_format_has_a_fixture():
    assert {folder.name for folder in FIXTURES.iterdir()} == {
        f"format_{n}" for n in range(1, FORMAT_VERSION)
    }


@pytest.mark.slow
@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("*/run_*")), ids=lambda path: path.name)
def test_a_stored_run_loads_and_resumes(stored, caplog):
    run = Path(shutil.copytree(stored, "run"))
    known = json.loads((run / "known.json").read_text())
    for which in ("last", "best"):
        np.testing.assert_allclose(
            rlrun.load(run, which).q_values(known["obs"]), known[which], rtol=1e-4, atol=1e-6
        )
    assert cli("eval run").exit_code == 0
    result = rlrun.resume(run)
    assert (result.status, result.steps, result.updates) == ("finished", 400, 90)
    assert metrics(run)[: len(metrics(stored))] == metrics(stored)
    assert "did not replay" not in caplog.text
    assert rlrun.train(config=stored / "config.yaml").steps == 400


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", sorted(FIXTURES.glob("*/sweep")), ids=lambda path: path.parent.name
)
def test_a_stored_sweep_resumes(stored):
    shutil.copytree(stored, "sweep")
    assert "2 of 2 runs finished" in cli("resume sweep").stdout


@pytest.mark.parametrize("shape", [(1000, 3), (2, 701, 3)])
def test_a_large_tensor_comes_back_whole_from_its_pieces(monkeypatch, shape):
    monkeypatch.setattr(checkpoint, "PIECE_BYTES", 1000)
    spaces, tree = (
        rlrun.Spaces(rlrun.Box((1,)), rlrun.Choices.of(2)),
        {"big": np.random.default_rng(0).random(shape, np.float32)},
    )
    checkpoint.save(Path("file"), checkpoint.Header(0, {}, spaces, checkpoint.Counters()), tree)
    np.testing.assert_array_equal(
        checkpoint.Checkpoint(Path("file")).fill(tree)["big"], tree["big"]
    )


class Before(NamedTuple):
    reward: np.ndarray
    action: np.ndarray


class Reordered(NamedTuple):
    action: np.ndarray
    reward: np.ndarray


class Renamed(NamedTuple):
    cost: np.ndarray
    reward: np.ndarray


def test_a_replay_is_read_by_the_names_of_its_columns():
    reward, action = np.float32([1, 2]), np.float32([[3, 4], [5, 6]])
    spaces = rlrun.Spaces(rlrun.Box((1,)), rlrun.Choices.of(2))
    header = checkpoint.Header(0, {}, spaces, checkpoint.Counters())
    checkpoint.save(Path("file"), header, {"buffer": Ring.holding(Before(reward, action))})
    saved = checkpoint.Checkpoint(Path("file"))
    assert saved.header.columns == {"buffer/rows/float32": [("reward", 1), ("action", 2)]}
    found = saved.fill({"buffer": Ring.holding(Reordered(0 * action, 0 * reward))})[
        "buffer"
    ].steps()
    assert (found.reward.tolist(), found.action.tolist()) == (reward.tolist(), action.tolist())
    with pytest.raises(rlrun.UsageError, match="has the columns"):
        saved.fill({"buffer": Ring.holding(Renamed(action, reward))})


def test_a_config_states_its_version_and_a_newer_one_is_refused():
    file = train(f"{TINY} train.steps=40").run_dir / "config.yaml"
    first, rest = file.read_text().split("\n", 1)
    assert first == f"format_version: {FORMAT_VERSION}"
    file.write_text(f"format_version: {FORMAT_VERSION + 1}\n{rest}")
    for command in (f"resume {file.parent}", f"train --config {file}"):
        assert "config.yaml has format version 4, which is newer" in cli(command).stderr


@pytest.mark.extras
def test_an_offline_run_knows_its_data_by_its_checkpoint():
    write_logs()
    line = "algo=bc env=none expert.data_path=logs.csv model.hidden=[4] train.steps=4"
    (train(f"{line} run_dir=run").run_dir / "dataset.json").unlink()
    write_logs(seed=1)
    assert "logs.csv has changed" in cli("resume run train.steps=8").stderr
    write_logs()
    assert cli("resume run train.steps=8").exit_code == 0
