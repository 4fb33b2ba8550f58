"""Hydra's and Optuna's own conventions, and jobs that run on other machines."""

import datetime
import json
import shlex
from pathlib import Path

import pytest

from rlrun.config import overrides
from rlrun.config.request import Request
from rlrun.sweeps.batch import BatchRunner
from rlrun.sweeps.launchers import LauncherChoice, search_settings
from rlrun.sweeps.plan import plan_sweep
from rlrun.system import machine
from rlrun.system.signals import StopRequest
from rlrun.training.preflight import Preflight
from rlrun.training.progress import ignore_progress
from support.helpers import TINY, cli, result_of


def experiment(text):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/it.yaml").write_text(f"# @package _global_\n{text}")


def request(line=""):
    return Request.of(["+experiment=it", *shlex.split(line)], None, [Path("conf")])


@pytest.mark.extras
def test_an_experiment_sets_the_launcher_and_what_is_swept(caplog):
    experiment(
        "defaults:\n  - override /hydra/launcher: submitit_slurm\n"
        "train: {steps: 777}\n"
        "hydra:\n  launcher: {partition: gpu, timeout_min: '${train.steps}'}\n"
        "  sweeper: {params: {seed: 'range(3)', learner.lr: '0.1,0.2'}}\n"
        "  sweep: {dir: 'out/${now:%Y}'}\n"
    )
    sweep = request("learner.lr=0.5 hydra.launcher.mem_gb=8").for_sweep()
    choice = LauncherChoice(sweep.hydra)
    assert (choice.name, choice.is_remote) == ("submitit_slurm", True)
    assert choice.settings == {"partition": "gpu", "timeout_min": 777, "mem_gb": 8}
    jobs = list(overrides.jobs(sweep.overrides))
    assert [(job["seed"], job["learner.lr"]) for job in jobs] == [(0, 0.5), (1, 0.5), (2, 0.5)]
    assert jobs[0]["run_dir"] == f"out/{datetime.date.today().year}"
    assert not caplog.messages

    assert LauncherChoice(request("hydra/launcher=batched").for_sweep().hydra).settings == {}
    request().config()
    assert "applies to sweeps" in caplog.text


@pytest.mark.parametrize(
    "way", ["--config-dir conf +experiment=it", "--config conf/experiment/it.yaml"]
)
def test_a_file_can_ask_for_a_sweep(way):
    experiment(
        "exp_name: at_${now:%f}\n"
        "hydra: {mode: MULTIRUN, launcher: {width: 2}, sweeper: {params: {seed: '4,5'}}}"
    )
    printed = cli(f"train {way} --cfg job").stdout.splitlines()
    assert [line for line in printed if line.startswith("seed")] == ["seed: 4", "seed: 5"]
    assert len({line for line in printed if line.startswith("exp_name: at_")}) == 1


@pytest.mark.extras
def test_an_experiment_sets_up_a_search_as_for_hydras_optuna_sweeper():
    experiment(
        "defaults:\n  - override /hydra/sweeper: optuna\n"
        "  - override /hydra/sweeper/sampler: random\n"
        "hydra:\n  sweeper:\n    sampler: {seed: 123}\n    direction: minimize\n    n_trials: 7\n"
        "    params: {learner.lr: 'tag(log, interval(1e-4, 1e-2))'}\n"
    )
    sweep = request().for_sweep()
    found = search_settings(sweep.hydra, True)
    assert (found.sampler, found.seed, found.direction, found.n_trials) == (
        "random",
        123,
        "minimize",
        7,
    )
    assert sweep.overrides[0].interval.log


@pytest.mark.slow
@pytest.mark.extras
def test_a_search_is_kept_in_optunas_storage():
    import optuna

    line = f"{TINY} learner.lr=interval(0.001,0.01) hydra.sweeper.storage=sqlite:///study.db"
    assert cli(f"train -m {line} hydra.sweeper.n_trials=1 run_dir=search").exit_code == 0
    assert cli("resume search hydra.sweeper.n_trials=2").exit_code == 0
    trials = optuna.load_study(study_name=None, storage="sqlite:///study.db").trials
    results = [result_of(file.parent) for file in sorted(Path("search").rglob("result.json"))]
    assert [trial.value for trial in trials] == [result["eval_return"] for result in results]


@pytest.mark.slow
@pytest.mark.extras
def test_a_search_with_other_ranges_gets_its_own_study_in_the_same_storage():
    import optuna

    line = (
        f"train -m {TINY} train.steps=48 hydra/launcher=basic hydra/sweeper=optuna "
        "hydra.sweeper.n_trials=1 hydra.sweeper.storage=sqlite:///study.db"
    )
    for ranges in (
        "learner.lr=interval(0.001,0.01)",
        "learner.lr=interval(0.01,0.1)",  # Optuna lets the ends move.
        "learner.lr=tag(log,interval(0.001,0.01))",
        "learner.lr=0.1,0.2",
        "learner.lr=0.1,0.3",
        "learner.lr=0.1,0.3 hydra.sweeper.direction=minimize",
    ):
        assert cli(f"{line} {ranges}").exit_code == 0
    assert cli("resume runs/cartpole_dqn_search-3 hydra.sweeper.n_trials=3").exit_code == 0
    studies = optuna.get_all_study_summaries("sqlite:///study.db")
    trials = {each.study_name.removeprefix("cartpole_dqn_"): each.n_trials for each in studies}
    assert trials == {"search": 2, "search-2": 3, "search-3": 1, "search-4": 1, "search-5": 1}


@pytest.mark.slow
def test_a_job_for_another_machine_is_judged_by_that_machine():
    def planned(line):
        given = Request.of(f"{TINY} {line}".split())
        return plan_sweep(given, list(overrides.jobs(given.overrides)), 1, Preflight(), False)

    assert planned("device=tpu devices=4 buffer.capacity=1e9").device == "tpu"
    plan = planned("model.hidden=[1200] train.steps=44")
    Path("sweep").mkdir()
    plan.make_missing_runs(Path("sweep"))
    (run,) = plan.run_folders(Path("sweep"))
    BatchRunner(16, ignore_progress, StopRequest())([run.path])
    assert json.loads(run.provenance_file.read_text())["threads"] == 16


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_of_a_group_above_the_process_is_obeyed(monkeypatch, line, file):
    Path(file).with_name("step").mkdir(parents=True)
    Path(file).write_text("1000\n")
    Path("job/step").mkdir(parents=True, exist_ok=True)
    Path("job/step/memory.max").write_text("max\n")
    Path("cgroup").write_text(f"{line}\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("cgroup"))
    monkeypatch.setattr(machine, "CGROUPS", Path())
    assert machine.free_host_memory() == 0


def test_the_cores_are_counted_by_loky_which_obeys_a_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert machine.usable_cores() == 1
