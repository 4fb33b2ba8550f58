"""Hydra's other launchers, each with its real engine on this machine."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from rlrun.sweeps.launchers import LauncherChoice
from support.helpers import (
    TINY,
    assert_same_run,
    finish,
    logged_step,
    result_of,
    start,
    train,
    wait_for,
)

pytestmark = [pytest.mark.extras, pytest.mark.slow]


@pytest.fixture
def environ(tmp_path):
    """Keeps Ray on loopback. Without this file it asks cloud metadata services where it runs."""
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return os.environ | quiet | {"HOME": str(tmp_path)}


@pytest.mark.parametrize(
    "launcher",
    [
        "joblib hydra.launcher.n_jobs=2",
        "submitit_local",
        "ray hydra.launcher.ray.init.address=local "
        "+hydra.launcher.ray.init.include_dashboard=false "
        "+hydra.launcher.ray.init.num_cpus=2",
    ],
    ids=lambda line: line.split()[0],
)
def test_one_job_fails_and_the_other_is_an_ordinary_run(environ, launcher):
    line = f"train -m {TINY} learner.lr=1e30,0.01 run_dir=sweep hydra/launcher={launcher}"
    out, err = finish(start(line, env=environ), status=1)
    assert "1 of 2 runs finished" in out
    assert "failed: The loss became NaN" in err
    assert_same_run("sweep/1_learner.lr=0.01", train(f"{TINY} learner.lr=0.01").run_dir)


def test_a_preempted_job_saves_requeues_and_resumes():
    line = f"{TINY} train.steps=200000 checkpoint.every=0"
    process = start(f"train -m {line} seed=0 run_dir=sweep hydra/launcher=submitit_local")
    run = "sweep/0_cartpole_dqn_seed0"
    wait_for(lambda: logged_step(run) > 0, process)
    (job,) = [
        p
        for p in psutil.Process(process.pid).children(recursive=True)
        if "submitit.core._submit" in p.cmdline()
    ]
    job.send_signal(signal.SIGTERM)  # What Slurm sends first, and then submitit's own signal.
    job.send_signal(signal.SIGUSR2)
    wait_for(lambda: result_of(run)["status"] == "interrupted", process)
    assert Path(run, "checkpoints/last.safetensors").exists()
    finish(process)
    assert_same_run(run, train(line).run_dir)


@pytest.mark.parametrize(
    ("settings", "requeues"), [({}, True), ({"hydra.launcher.max_num_timeout": 0}, False)]
)
def test_by_default_slurm_requeues_a_job_that_runs_out_of_time(settings, requeues, monkeypatch):
    """submitit's own handler gets what rlrun submitted, and Slurm's commands are stand-ins."""
    from submitit.core import job_environment, utils
    from submitit.slurm.slurm import SlurmJobEnvironment

    for name, script in {"srun": "", "sbatch": "exit 1", "scontrol": 'echo "$@" > asked'}.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    with pytest.raises(utils.FailedJobError):
        LauncherChoice({"hydra/launcher": "submitit_slurm"} | settings).launch(print, 1, Path())
    (submitted,) = Path(".launcher").rglob("*.pkl")
    paths, job = utils.JobPaths(Path.cwd(), "7"), utils.DelayedSubmission.load(submitted)
    handler = job_environment.SignalHandler(SlurmJobEnvironment(), paths, job)
    handler._start_time = time.time() - 58 * 60
    with pytest.raises(SystemExit if requeues else utils.UncompletedJobError):
        handler.checkpoint_and_try_requeue(signal.SIGUSR2)
    assert [file.read_text() for file in Path().glob("asked")] == ["requeue 7\n"] * requeues


def test_sigterm_alone_makes_a_slurm_job_save():
    line = f"{TINY} train.steps=1e8 log.every=400 checkpoint.every=0 eval.every=0"
    process = start(f"train -m {line} seed=0 run_dir=sweep hydra/launcher=submitit_local")
    run = "sweep/0_cartpole_dqn_seed0"
    wait_for(lambda: logged_step(run) > 0, process)
    children = psutil.Process(process.pid).children(recursive=True)
    (job,) = [child for child in children if "submitit.core._submit" in child.cmdline()]
    job.send_signal(signal.SIGTERM)
    wait_for(lambda: result_of(run)["status"] == "interrupted")
    assert result_of(run)["saved_steps"] > 0
    job.kill()
    process.kill()
    process.wait()


@pytest.mark.parametrize(
    "launcher",
    [
        "joblib hydra.launcher.n_jobs=2",
        "ray hydra.launcher.ray.init.address=local "
        "+hydra.launcher.ray.init.include_dashboard=false +hydra.launcher.ray.init.num_cpus=2",
    ],
    ids=["joblib", "ray"],
)
def test_ctrl_c_waits_for_the_checkpoints(environ, launcher):
    line = f"{TINY} train.steps=1e8 log.every=400 checkpoint.every=0 eval.every=0 seed=0,1"
    process = start(
        f"train -m {line} run_dir=sweep hydra/launcher={launcher}", env=environ, process_group=0
    )
    runs = ["sweep/0_seed=0", "sweep/1_seed=1"]
    wait_for(lambda: all(map(logged_step, runs)), process)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it.
    finish(process, 130)
    for result in map(result_of, runs):
        assert (result["status"], result["saved_steps"]) == ("interrupted", result["steps"])
        assert result["steps"] > 0
