"""Someone else's run executes nothing that it chose. One's own opens with no flag."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import rlrun
from rlrun.core import nested
from support.helpers import REPO, TINY, cli, train

RELEASED = REPO / "tests/fixtures/format_1"
TOUCH = "from pathlib import Path\nPath({!r}).touch()\n"
ENV = "from support.odd_envs import ends_with\ndef make(): return ends_with('none')\n"


@pytest.fixture(autouse=True)
def new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    yield
    sys.modules.pop("theirs", None)


def forged(changes, working_dir=None):
    """A released run, which has no checksum, with another config."""
    run = Path(shutil.copytree(RELEASED / "run_hosted", "run"))
    config = nested.merge(yaml.safe_load((run / "config.yaml").read_text()), nested.nest(changes))
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    file = run / "checkpoints/last.safetensors"
    with safe_open(file, "numpy") as opened:
        metadata = opened.metadata()
    header = json.loads(metadata["rlrun"]) | {"config": config}
    save_file(load_file(file), file, metadata | {"rlrun": json.dumps(header)})
    provenance = json.loads((run / "provenance.json").read_text()) | {"working_dir": working_dir}
    (run / "provenance.json").write_text(json.dumps(provenance))
    return run


@pytest.mark.parametrize(
    "changes",
    [
        {"env._target_": None, "env.id": "os:mkdir", "env.kwargs": {"path": "marker"}},
        {
            "env._target_": "subprocess.run",
            "env.manager": "jax",
            "env.kwargs.args": ["mkdir", "marker"],
        },
        {
            "env._target_": None,
            "env.id": "numpy:savetxt",
            "env.kwargs": {"fname": "marker", "X": [1]},
        },
        {"env._target_": None, "env.id": "rlrun.runs.files:os.mkdir"},
        {"env.wrappers": [{"_target_": "RecordVideo", "video_folder": "marker"}]},
        {"eval.env": {"wrappers": ["this:s"]}},
        {"learner.optimizer": {"_target_": "os.mkdir", "_args_": ["marker"]}},
        {
            "learner.optimizer": {
                "_target_": "adam",
                "b1": {"_target_": "os.mkdir", "path": "marker"},
            }
        },
        {"model._target_": "this.Part"},
        {"env.id": "${exp_name}", "exp_name": "this:s", "env._target_": None},
    ],
    ids=range(10),
)
def test_a_foreign_run_cannot_call_what_it_likes(changes):
    forged(changes)
    for command in ("eval run", "resume run train.steps=9999", "collect run --out data"):
        assert cli(command).exit_code == 2
    assert not Path("marker").exists() and "this" not in sys.modules


def test_a_foreign_config_cannot_read_the_environment(monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    run = forged({"exp_name": "${oc.env:SECRET}"})
    result = cli("resume run train.steps=9999")
    assert (result.exit_code, "may only refer to its own keys" in result.stderr) == (2, True)
    assert "hunter2" not in (run / "config.yaml").read_text()


@pytest.mark.parametrize("place", ["elsewhere", "run"])
def test_code_that_came_with_a_run_is_imported_only_once_it_is_trusted(
    tmp_path, monkeypatch, place
):
    run = forged({"policy._target_": "theirs.Policy"}, str(tmp_path / place)).resolve()
    Path(place).mkdir(exist_ok=True)
    code = TOUCH.format(str(tmp_path / "marker")) + "from rlrun.parts import EpsGreedy as Policy"
    Path(place, "theirs.py").write_text(code)
    monkeypatch.chdir(run)
    assert "--trust" in cli(f"eval {run}").stderr
    with pytest.raises(rlrun.UsageError, match="trust=True"):
        rlrun.load(run)
    assert not (tmp_path / "marker").exists()
    assert cli(f"eval {run} --trust").exit_code == cli(f"eval {run}").exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("known_by", ["list", "times"])
def test_ones_own_run_opens_from_another_folder(tmp_path, monkeypatch, known_by):
    Path("project").mkdir()
    Path("project/theirs.py").write_text(ENV + "import gymnasium")
    monkeypatch.chdir("project")
    run = train(f"env=gym env.id=theirs:make {TINY} train.steps=60").run_dir.resolve()
    monkeypatch.chdir(tmp_path)
    del sys.modules["theirs"]
    if known_by == "list":
        run = shutil.copytree(run, "copy")
        Path(run, "provenance.json").touch()
    else:
        shutil.rmtree("state")
    assert cli(f"eval {run}").exit_code == cli(f"resume {run} train.steps=80").exit_code == 0


def test_a_link_out_of_a_foreign_run_is_not_written_through():
    run = forged({})
    shutil.move(run / "checkpoints", "outside")
    (run / "checkpoints").symlink_to("../outside")
    assert "outside the folder" in cli("resume run train.steps=9999").stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan["runs"][0].update(folder="../outside"), "damaged"),
        (lambda plan: plan["runs"][0].update(folder=str(Path("outside").resolve())), "damaged"),
        (lambda plan: plan.update(batches=[[0, 7]]), "damaged"),
        (lambda plan: plan["hydra"].update({"hydra.launcher.setup": ["mkdir outside"]}), "--trust"),
    ],
)
def test_a_foreign_sweep_writes_nothing_outside_its_folder(change, message):
    plan = json.loads((RELEASED / "sweep/sweep.json").read_text())
    change(plan)
    Path("sweep").mkdir()
    Path("sweep/sweep.json").write_text(json.dumps(plan))
    result = cli("resume sweep")
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert not Path("outside").exists()


@pytest.mark.extras
def test_a_foreign_search_is_checked_like_a_run():
    overrides = [
        "learner.lr=interval(0.1,1)",
        "env=gym",
        "env.id=os:mkdir",
        "env.kwargs.path=marker",
    ]
    study = {"overrides": overrides, "hydra": {}, "base": {}, "config_dirs": [], "options": []}
    Path("search").mkdir()
    Path("search/search.json").write_text(json.dumps(study | {"format_version": 1}))
    assert "--trust" in cli("resume search").stderr
    assert not Path("marker").exists()
