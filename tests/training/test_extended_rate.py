"""The learning rate of the steps that `resume` adds."""

import shutil
import signal
from pathlib import Path

import pytest
import yaml

import rlrun
from rlrun.core.clock import Step
from rlrun.pipelines.resume import resume
from support.batches import learner_of
from support.helpers import REPO, TINY, approx, assert_same_state, cli, metrics, train

LINE = f"{TINY} learner.lr=0.01 log.every=40 eval.episodes=0"


def rates(run):
    return {row["step"]: row["train/lr"] for row in metrics(run) if "train/lr" in row}


def restarts(run):
    return yaml.safe_load((run / "config.yaml").read_text())["learner"]["lr_restarts"]


def test_each_restart_decays_anew_and_leaves_the_steps_before_it_alone():
    learner = learner_of(
        "learner.lr=1 learner.lr_floor=0.1 learner.lr_decay_steps=100 "
        "learner.lr_restarts=[[100,1000],[1000,1100]]"
    )
    expected = {50: 0.55, 100: 0.1, 550: 0.5, 1000: 0.1, 1050: 0.2, 1100: 0.1, 9999: 0.1}
    assert {step: float(learner.learning_rate(Step.at(step))) for step in expected} == approx(
        expected
    )


@pytest.mark.slow
def test_added_steps_learn_and_an_interruption_changes_nothing():
    run = train(LINE).run_dir
    stopped = shutil.copytree(run, run.with_name("stopped"))
    assert "from 0.005 to 0.0002" in cli(f"resume {run} train.steps=800").stderr
    assert (rates(run)[400], rates(run)[600]) == approx((0.0002, 0.0026))

    def stop(progress):
        if progress.step == 600:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(rlrun.Interrupted):
        resume(stopped, ["train.steps=800"], stop)
    assert "cannot change" in cli(f"resume {stopped} learner.lr_restarts=[]").stderr
    rlrun.resume(stopped, ["train.steps=800"])
    assert restarts(stopped) == [[400, 800]]
    assert_same_state(run, stopped)


def test_a_decay_whose_length_the_user_gave_stays_and_the_run_says_so():
    run = train(f"{LINE} learner.lr_decay_steps=400").run_dir
    said = " ".join(cli(f"resume {run} train.steps=800").stderr.split())
    assert "from 0.0002 to 0.0002" in said and "learner.lr_restarts" in said
    assert rates(run)[600] == approx(0.0002)


@pytest.mark.slow
def test_each_run_of_a_sweep_restarts_at_its_own_rate():
    line = f"-m {LINE} learner.lr=0.01,0.02 hydra.launcher.workers=1 run_dir=sweep"
    assert cli(f"train {line}").exit_code == cli("resume sweep train.steps=800").exit_code == 0
    runs = sorted(file.parent for file in Path("sweep").rglob("config.yaml"))
    assert [rates(run)[600] for run in runs] == approx([0.0026, 0.0052])


def test_a_run_of_the_first_format_restarts_too():
    run = shutil.copytree(REPO / "tests/fixtures/format_1/algorithms/pqn", "run")
    run = rlrun.resume(run, ["train.steps=48", "log.every=8"]).run_dir
    assert restarts(run) == [[24, 48]] and rates(run)[32] == approx(0.0034)
