"""Against the real clients: W&B offline, and MLflow with a local store."""

import json
from pathlib import Path

import pytest

import rlrun
from support.helpers import TINY, assert_same_state, cli, finish, metrics, start, train, train_until
from support.named_envs import COSTS

LINE = f"{TINY} log.every=100 eval.every=200 tags=[paper,v2]"

OWN = """
import json, os

class Notes:
    def __init__(self, fails_at=None):
        self.fails_at = fails_at
    def note(self, *entry):
        print(json.dumps(entry), file=open("notes", "a"))
    def open(self, run):
        self.note("open", run.id, run.step, run.tags, run.config["seed"], len(list(run.history())))
    def write(self, step, metrics):
        if step == self.fails_at:
            raise ConnectionError("no route")
        self.note("write", step, metrics.get("eval/return"))
    def close(self, status):
        self.note("close", status)
"""


def notes(*kinds):
    entries = map(json.loads, Path("notes").read_text().splitlines())
    return [entry[1:] for entry in entries if entry[0] in kinds]


def curve(run, name):
    return [(row["step"], row[name]) for row in metrics(run) if name in row]


def test_a_users_logger_gets_each_line_once_across_a_resume():
    Path("own.py").write_text(OWN)
    run = train_until(f"{LINE} log.to=[own:Notes]", 200)
    rlrun.resume(run)
    (first_id, *first), (second_id, *second) = notes("open")
    assert first_id == second_id and len(first_id) == 32
    assert (first, second) == ([0, ["paper", "v2"], 0, 0], [200, ["paper", "v2"], 0, 3])
    assert notes("write") == [[row["step"], row.get("eval/return")] for row in metrics(run)]
    assert notes("close") == [["interrupted"], ["finished"]]


def test_a_logger_that_fails_ends_no_training_and_can_catch_up(caplog):
    Path("own.py").write_text(OWN)
    result = train(f"{LINE} 'log.to=[{{_target_:own.Notes,fails_at:200}}]'")
    assert result.status == "finished" and caplog.text.count("ConnectionError: no route") == 1
    assert_same_state(result.run_dir, train(LINE).run_dir)
    assert ([entry[-1] for entry in notes("open")], notes("close")) == ([0, 6], [["finished"]])


@pytest.mark.parametrize(
    ("entry", "message"),
    [("wanbd", "Did you mean 'wandb'"), ("json:JSONEncoder", "lacks write"), ("{a:1}", "_target_")],
)
def test_a_logger_that_is_none_is_refused_before_training(entry, message):
    result = cli(f"train 'log.to=[{entry}]'")
    assert result.exit_code == 2 and message in result.stderr


@pytest.fixture
def mlflow(monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/store.db")
    from mlflow import MlflowClient

    return MlflowClient


@pytest.mark.slow
@pytest.mark.extras
def test_mlflow_has_one_run_for_each_and_a_resumed_one_continues(mlflow):
    assert cli(f"train -m {LINE} log.to=[mlflow] seed=0,1 run_dir=study").exit_code == 0
    assert cli("resume study train.steps=600").exit_code == 0
    client = mlflow()
    runs = client.search_runs([client.get_experiment_by_name("rlrun").experiment_id])
    assert sorted(run.data.params["seed"] for run in runs) == ["0", "1"]
    for run in runs:
        tags = run.data.tags
        assert (run.info.status, run.data.params["model.hidden"]) == ("FINISHED", "[16]")
        assert (tags["rlrun.group"], tags["paper"], tags["train.steps"]) == (
            "study",
            "paper",
            "600",
        )
        for name in ("train/updates", "eval/return"):
            sent = [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, name)]
            assert sorted(sent) == curve(tags["rlrun.run_dir"], name)


@pytest.mark.extras
def test_a_store_that_cannot_be_opened_ends_no_training(mlflow, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown-scheme://store")
    assert train(f"{LINE} log.to=[mlflow]").status == "finished"
    assert "The logger mlflow raised" in caplog.text


def wandb_records(file):
    from wandb.proto.wandb_internal_pb2 import Record

    # LevelDB's log format: blocks of 32 KB, in which each piece has a header of seven bytes.
    content, place, pending = file.read_bytes(), 7, b""
    while place + 7 <= len(content):
        if (room := -place % 32768) and room < 7:
            place += room
            continue
        size, kind = int.from_bytes(content[place + 4 : place + 6], "little"), content[place + 6]
        pending, place = pending + content[place + 7 : place + 7 + size], place + 7 + size
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


@pytest.mark.slow
@pytest.mark.extras
def test_wandb_has_one_run_for_each_and_a_resumed_one_continues(monkeypatch, tmp_path):
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_PROJECT", "mine")
    for command in (
        f"train -m {LINE} log.to=[wandb] seed=0,1 run_dir=study",
        "resume study train.steps=600",
    ):
        assert "raised" not in finish(start(command))[1]
    files = sorted(Path("study").glob("*/wandb/offline-run-*/*.wandb"))
    assert len(files) == 2
    for seed, file in enumerate(files):
        records, folder = list(wandb_records(file)), file.parents[2]
        run = next(record.run for record in records if record.HasField("run"))
        assert (run.project, run.run_group, list(run.tags)) == ("mine", "study", ["paper", "v2"])
        assert run.run_id == (folder / "tracker_id").read_text().strip()
        assert {item.key: item.value_json for item in run.config.update}["seed"] == str(seed)
        rows = [
            {
                item.key or "/".join(item.nested_key): json.loads(item.value_json)
                for item in r.history.item
            }
            for r in records
            if r.HasField("history")
        ]
        for name in ("train/updates", "eval/return"):
            assert [(row["_step"], row[name]) for row in rows if name in row] == curve(folder, name)


@pytest.mark.slow
@pytest.mark.extras
def test_names_that_differ_only_in_their_signs_stay_apart_in_each_tracker(mlflow, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(Path(name).absolute()))
    monkeypatch.setenv("WANDB_MODE", "offline")
    line = f"{TINY} train.steps=40 env=gym env.id=support.named_envs:Costs env.manager=base"
    trackers = "log.to=[mlflow,wandb] log.tensorboard=true tags=[1.10,1e3,a+b,a*b]"
    finish(start(f"train {line} {trackers} run_dir=run"))
    expected, tags = {f"eval/info/{k}": x for k, x in COSTS.items()}, ["1.10", "1e3", "a+b", "a*b"]

    (run,) = mlflow().search_runs([mlflow().get_experiment_by_name("rlrun").experiment_id])
    sent = {name: x for name, x in run.data.metrics.items() if name.startswith("eval/info/cost")}
    assert sorted(sent.values()) == [1, 2, 3] and sent["eval/info/cost ___"] == 3
    assert set(tags) <= set(run.data.tags.values())

    board = EventAccumulator("run/tensorboard").Reload()
    assert {name: board.Scalars(name)[-1].value for name in expected} == expected

    records = list(wandb_records(next(Path("run").glob("wandb/offline-run-*/*.wandb"))))
    assert list(next(record.run for record in records if record.HasField("run")).tags) == tags
    items = (item for record in records for item in record.history.item)
    logged = {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}
    assert {name: logged[name] for name in expected} == expected
