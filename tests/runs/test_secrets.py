"""What a config reads from an environment variable for the user's code is never stored or sent."""

import shutil
from pathlib import Path

import pytest

import rlrun
from support.helpers import cli, config_of, train

SECRET = "hunter2-8c1f"
SHOP = (
    "env=gym env.manager=base env.id=support.shop:Shop algo=ppo model.hidden=[4] train.rollout=8 "
    "env.num_envs=2 learner.epochs=1 train.steps=16 eval.episodes=1 "
    "'+env.kwargs.token=\"Bearer ${oc.env:TOKEN}\"'"
)
SPY = """
from pathlib import Path

class Spy:
    def __init__(self, key):
        assert len(key) == 19

    def open(self, run):
        Path("sent.txt").write_text(repr(run))

    def write(self, step, metrics): ...
"""


@pytest.fixture(autouse=True)
def token(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


def leaks():
    files = (file for file in Path().rglob("*") if file.is_file())
    return [file for file in files if SECRET.encode() in file.read_bytes()]


@pytest.mark.slow
def test_the_env_gets_it_and_no_file_does(monkeypatch):
    Path("spy.py").write_text(SPY)
    run = train(SHOP + " 'log.to=[{_target_:spy.Spy,key:${env.kwargs.token}}]'").run_dir
    assert rlrun.resume(run, "train.steps=32").steps == 32
    assert rlrun.evaluate(run).info["token"] == len(f"Bearer {SECRET}")
    printed = cli(f"train --config {run}/config.yaml --cfg job").stdout
    assert "token: Bearer ${oc.env:TOKEN}" in printed and "oc.env" in Path("sent.txt").read_text()
    assert not leaks()

    monkeypatch.delenv("TOKEN")
    rlrun.load(run)
    with pytest.raises(rlrun.UsageError, match=r"env\.kwargs\.token.*'TOKEN' not found"):
        rlrun.evaluate(run)


def test_an_error_that_quotes_it_is_stored_without_it():
    Path("late.py").write_text(
        "import os\ndef fail(run):\n    raise ValueError(os.environ['TOKEN'] + ' is wrong')\n"
    )
    with pytest.raises(rlrun.RunError):
        train(f"{SHOP} callbacks=[late:fail] run_dir=run")
    assert "$TOKEN is wrong" in Path("run/result.json").read_text()
    assert not leaks()


def test_a_run_of_someone_else_does_not_read_it_untrusted(monkeypatch, tmp_path):
    shutil.copy(train(SHOP).run_dir / "checkpoints/last.safetensors", "theirs.safetensors")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with pytest.raises(rlrun.UsageError, match="reads your environment variables"):
        rlrun.evaluate("theirs.safetensors")
    rlrun.load("theirs.safetensors")
    assert rlrun.evaluate("theirs.safetensors", trust=True).info["token"] == 19


def test_numbers_and_names_from_the_environment_are_stored(monkeypatch):
    monkeypatch.setenv("N", "7")
    Path("size.yaml").write_text("env:\n  kwargs:\n    size: ${oc.decode:${oc.env:N}}\n")
    line = "env=gym seed=${oc.env:N} exp_name=job${oc.env:N}"
    stored = config_of(line, config_file=Path("size.yaml")).to_dict()
    assert (stored["seed"], stored["exp_name"], stored["env"]["kwargs"]) == (7, "job7", {"size": 7})


@pytest.mark.slow
@pytest.mark.extras
def test_no_dataset_and_no_search_stores_it():
    line = "env=gym env.id=FrozenLake-v1 +env.kwargs.is_slippery=${oc.env:TOKEN}"
    assert cli(f"collect --policy random {line} --episodes 1 --out lake-v0").exit_code == 0
    search = (
        f"-m {SHOP} learner.lr=interval(0.1,0.2) hydra.sweeper.n_trials=1 hydra/launcher=basic "
        "'hydra.sweeper.storage=\"sqlite:///${oc.env:TOKEN}.db\"'"
    )
    assert cli(f"train {search}").exit_code == 0
    assert Path(f"{SECRET}.db").exists() and not leaks()
