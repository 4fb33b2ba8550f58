"""Damage to a stored run is named, costs no more than it must, and is never written over."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import rlrun
from rlrun.runs.folder import locked
from support.helpers import FIXED_SCHEDULES, TINY, assert_same_state, cli, metrics, result_of, train

LINE = f"{TINY} {FIXED_SCHEDULES} log.every=40"
MORE = "train.steps=400"


@pytest.fixture
def run():
    return train(f"{LINE} train.steps=200 run_dir=run").run_dir


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_any_changed_byte_of_a_checkpoint_is_noticed(run):
    file = run / "checkpoints/last.safetensors"
    sound = file.read_bytes()
    header_end = len(sound[: 8 + int.from_bytes(sound[:8], "little")].rstrip())
    random = np.random.default_rng(0)
    places = [*random.integers(header_end, size=150), *random.integers(-4000, 0, size=20)]
    places += [sound.index(b'"checksum') + 2, sound.index(b'"format_version":"') + 18]
    for place in places:
        damaged = bytearray(sound)
        damaged[place] ^= 3
        file.write_bytes(damaged)
        with pytest.raises(rlrun.UsageError, match=r"last\.safetensors"):
            rlrun.load(run, "last")
    assert cli("eval run --checkpoint last").exit_code == cli(f"resume run {MORE}").exit_code == 2


@pytest.mark.parametrize(
    ("names", "kept_lines", "message"),
    [
        (["checkpoints/last.safetensors"], None, "last.safetensors is missing"),
        (["checkpoints/last.safetensors", "result.json"], None, "last.safetensors is missing"),
        (["metrics.jsonl"], None, "is missing 6 of the 6 lines"),
        ([], 2, "is missing 4 of the 6 lines"),
    ],
)
def test_what_is_missing_is_named_and_nothing_is_written(run, names, kept_lines, message):
    log = run / "metrics.jsonl"
    log.write_text("".join(log.read_text().splitlines(True)[:kept_lines]))
    for name in names:
        (run / name).unlink()
    before, result = contents(run), cli(f"resume run {MORE}")
    assert (result.exit_code, contents(run)) == (2, before)
    assert message in result.stderr


@pytest.mark.parametrize("flags", ["", "--allow-gaps"])
@pytest.mark.parametrize("cause", ["checkpoint", "seed=1", "train.steps=40", "device=tpu"])
def test_a_refusal_repairs_nothing(run, cause, flags):
    (run / "result.json").write_text("{")
    (run / "metrics.jsonl").write_text("")
    if cause == "checkpoint":
        (run / "checkpoints/last.safetensors").write_bytes(b"broken")
    before, result = contents(run), cli(f"resume run {cause.replace('checkpoint', MORE)} {flags}")
    assert (result.exit_code, contents(run)) == (2, before)


def test_a_config_that_is_cut_anywhere_is_refused_by_name(run):
    whole = (run / "config.yaml").read_text()
    for length in range(0, whole.index("callbacks:") - len("every: 10000"), 61):
        (run / "config.yaml").write_text(whole[:length])
        result = cli(f"resume run {MORE}")
        assert result.exit_code == 2 and "run/config.yaml" in result.stderr, result.stderr


def test_a_run_can_go_on_without_the_lines_that_it_lost(run):
    (run / "metrics.jsonl").unlink()
    assert cli(f"resume run {MORE} --allow-gaps").exit_code == 0
    whole = train(LINE).run_dir
    assert_same_state(run, whole)
    assert metrics(run)[6:] == metrics(whole)[5:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("result.json", b""),
        ("result.json", b'{"steps": "many"}'),
        ("result.json", b"[" * 100_000),
        ("provenance.json", b"[]"),
        ("checkpoints/best.safetensors", b"\0" * 99),
    ],
    ids=range(5),
)
def test_a_damaged_file_that_is_not_needed_is_named_and_kept(run, name, content):
    train(f"{LINE} train.steps=200 seed=1 run_dir=other")
    (run / name).write_bytes(content)
    compared, resumed = cli("compare ."), cli(f"resume run {MORE}")
    assert compared.exit_code == resumed.exit_code == 0
    assert name in compared.stderr + resumed.stderr
    assert content in contents(run).values()
    assert_same_state(run, train(LINE).run_dir)
    assert cli("eval run --checkpoint best").exit_code == 0


def test_a_broken_line_of_metrics_is_named_and_kept(run):
    lines = (run / "metrics.jsonl").read_bytes().splitlines(True)
    (run / "metrics.jsonl").write_bytes(b"".join([lines[0], b'{"st\xff\n', *lines[2:]]))
    assert "Line 2 of run/metrics.jsonl" in cli("compare run --plot curves.svg").stderr
    assert cli(f"resume run {MORE}").exit_code == 0
    assert (run / "metrics.jsonl").read_bytes().splitlines()[1] == b'{"st\xff'


@pytest.mark.slow
def test_a_sweep_names_the_runs_that_it_has_lost_and_goes_on_with_the_rest():
    assert cli(f"train -m {LINE} train.steps=200 seed=0,1,2 run_dir=sweep").exit_code == 0
    shutil.move("sweep/0_seed=0", "sweep/renamed")
    Path("sweep/1_seed=1/checkpoints/last.safetensors").unlink()
    before, result = contents("sweep/1_seed=1"), cli(f"resume sweep {MORE}")
    assert result.exit_code == 1
    assert "0_seed=0 failed: Its folder is missing" in result.stderr
    assert "last.safetensors is missing" in result.stderr
    assert not Path("sweep/0_seed=0").exists() and contents("sweep/1_seed=1") == before
    assert result_of("sweep/2_seed=2")["steps"] == 400

    plan = json.loads(Path("sweep/sweep.json").read_text()) | {"batches": [[0, 1, 2]]}
    Path("sweep/sweep.json").write_text(json.dumps(plan))
    assert "trained in a batch" in cli("resume sweep/2_seed=2 train.steps=440").stderr


def test_deleting_the_locks_file_lets_no_second_writer_in(run):
    with locked(run):
        (run / ".lock").unlink()
        assert "in use" in cli(f"resume run {MORE}").stderr


def test_links_in_a_circle_do_not_keep_compare_from_ending(run):
    Path("runs/deep").mkdir(parents=True)
    for link, target in (("runs/deep/a", ".."), ("runs/deep/b", ".."), ("runs/run", "../run")):
        Path(link).symlink_to(target)
    assert [group["runs"] for group in json.loads(cli("compare runs --json").stdout)] == [1]


def test_a_running_tensorboard_follows_a_resumed_run_and_drops_what_is_redone():
    run = train(f"{LINE} train.steps=200 log.tensorboard=true run_dir=run").run_dir
    early = contents(run / "checkpoints")
    rlrun.resume(run, ["train.steps=320"])
    board = EventAccumulator(str(run / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    for file, content in early.items():
        file.write_bytes(content)
    rlrun.resume(run, [MORE])
    assert [event.step for event in board.Reload().Tensors("train/eps")] == list(range(40, 401, 40))
