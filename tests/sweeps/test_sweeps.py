import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import yaml

from rlrun.config import overrides
from rlrun.config.request import Request
from rlrun.sweeps.plan import plan_sweep
from rlrun.system import machine
from rlrun.training.preflight import Preflight
from support.helpers import (
    FIXED_SCHEDULES,
    FROZEN,
    TINY,
    assert_same_run,
    assert_same_state,
    cli,
    finish,
    gym_env,
    jax_env,
    logged_step,
    result_of,
    start,
    tensors,
    train,
    wait_for,
)

pytestmark = pytest.mark.slow


def runs_of(sweep):
    return sorted(path.parent for path in Path(sweep).glob("**/result.json"))


def sweep(line, status=0):
    result = cli(f"train {line} -m")
    assert result.exit_code == status, result.stderr
    return result


def batches_of(line, width):
    request = Request.of(f"{TINY} {line}".split())
    return plan_sweep(request, list(overrides.jobs(request.overrides)), width, Preflight()).batches


def test_jobs_that_differ_in_seed_and_floats_share_a_batch():
    line = "model.activation=relu,tanh seed=0,1 learner.lr=1,0.1 policy.eps_decay_steps=5,9"
    assert batches_of(line, 99) == [list(range(8)), list(range(8, 16))]
    assert batches_of("seed=range(7)", 3) == [[0, 1], [2, 3], [4, 5, 6]]
    assert batches_of("env=pendulum env.action_bins=3 +env.kwargs.g=1,2", 99) == [[0, 1]]
    assert batches_of("seed=0,1 env.manager=base", 99) == [[0], [1]]


def test_a_batch_fits_the_memory(monkeypatch):
    monkeypatch.setattr(machine, "free_memory", lambda device: 300e6)
    assert batches_of("seed=range(4) buffer.capacity=1e6", 99) == [[0, 1], [2, 3]]  # Of 48 MB each.


@pytest.mark.parametrize(
    ("line", "width", "sizes"),
    [
        ("seed=range(16)", None, [8, 8]),
        ("seed=range(19)", None, [9, 10]),
        ("seed=range(33)", None, [8, 8, 8, 9]),
        ("seed=range(16) buffer.capacity=1e6", None, [4] * 4),  # Of 48 MB each, in two processes.
        ("seed=range(16)", 1, [1] * 16),
        ("seed=range(15)", None, [1] * 15),
        ("seed=range(16) model.hidden=[256]", None, [1] * 16),
        ("seed=range(16) train.stop_return=9", None, [1] * 16),
        (f"seed=range(16) {jax_env('Count3')}", None, [1] * 16),
    ],
)
def test_two_cores_map_only_many_tiny_runs(monkeypatch, line, width, sizes):
    monkeypatch.setattr("rlrun.sweeps.plan.usable_cores", lambda: 2)
    monkeypatch.setattr(machine, "free_memory", lambda device: 1.2e9)
    assert list(map(len, batches_of(f"device=cpu {line}", width))) == sizes


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learner.gamma=0.9,1.5", "learner.gamma must be"),
        ("env=cartpole,pendulum", "In the job env=pendulum"),
        ("seed='range(1000000000)'", "limit"),
        ("seed='range(1000)' learner.n_step='range(1,1000)'", "limit"),
        ("threads=1,2", "same threads"),
        ("hydra/launcher=slurm", "submitit_slurm"),
        ("hydra.launcher.widht=2", "hydra.launcher.width"),
        ("hydra.sweep.dir=x", "run_dir"),
        ("hydra/sweeper=optuna", "needs a range"),
        ("learner.gamma='interval(0.5,1.5)'", "learner.gamma must be"),
    ],
)
def test_the_whole_sweep_is_checked_before_any_job_starts(tmp_path, line, message):
    assert message in sweep(f"{TINY} {line}", status=2).stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("line", ["", "env.manager=base", "hydra/launcher=basic"])
def test_each_run_of_a_sweep_is_an_ordinary_run(line):
    result = cli(f"train {TINY} seed=0,1 -m {line} learner.lr=0.01,0.02")
    assert "4 of 4 runs finished" in result.stdout
    runs = runs_of("runs/cartpole_dqn_sweep")
    assert runs[2].name == "2_seed=1,learner.lr=0.01"
    provenance = json.loads((runs[2] / "provenance.json").read_text())
    command, chosen = provenance["command"], provenance["overrides"]
    assert (chosen["seed"], chosen["learner.lr"]) == (1, 0.01)
    assert cli(f"{command.removeprefix('rlrun ')} run_dir=alone").exit_code == 0
    assert_same_run(runs[2], "alone")
    assert len({tensors(run)["actor/params/choices/bias"].tobytes() for run in runs}) == 4


def test_a_batch_is_sharded_over_the_devices():
    environ = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    line = f"{TINY} train.steps=80 {FIXED_SCHEDULES}"
    # Compiled as for a user: unoptimised, JAX 0.12 rounds a batch's first parameters differently.
    optimised = environ | {"XLA_FLAGS": ""}
    finish(start(f"train -m {line} seed=range(6) {FROZEN} run_dir=frozen", env=optimised))
    finish(start(f"train -m {line} seed=range(6) train.steps=60 run_dir=sweep", env=environ))
    finish(start("resume sweep train.steps=80", env=environ))
    plan = json.loads(Path("sweep/sweep.json").read_text())
    assert (plan["devices"], plan["batches"]) == (4, [list(range(6))])
    for seed in (0, 5):
        finish(start(f"train {line} seed={seed} {FROZEN} run_dir=alone{seed}", env=optimised))
        initial = tensors(f"alone{seed}", prefix="actor")
        np.testing.assert_equal(tensors(runs_of("frozen")[seed], prefix="actor"), initial)
        for name, tensor in tensors(train(f"{line} seed={seed}").run_dir).items():
            np.testing.assert_allclose(
                tensors(runs_of("sweep")[seed])[name], tensor, atol=1e-5, err_msg=name
            )


def test_a_run_that_diverges_or_stops_early_costs_the_others_nothing():
    line = f"{TINY} hydra.launcher.width=4 eval.every=100"
    result = sweep(f"{line} learner.lr=1e30,0.01 train.stop_return=1,999 run_dir=mixed", status=1)
    assert result.stderr.count("failed: The loss became NaN") == 2
    ends = [(result_of(run)["status"], result_of(run)["steps"]) for run in runs_of("mixed")]
    assert ends == [("failed", 48), ("failed", 48), ("finished", 100), ("finished", 400)]
    sweep(f"{line} learner.lr=0.02,0.01 train.stop_return=998,999 run_dir=sound")
    assert_same_run(runs_of("mixed")[3], runs_of("sound")[3])


def test_jobs_that_raise_or_crash_are_each_listed_and_can_be_resumed():
    line = (
        f"{gym_env('Trouble')} +env.kwargs.what=die,raise,nothing "
        f"+env.kwargs.at=90 {TINY} run_dir=sweep"
    )
    result = sweep(f"{line} hydra.launcher.workers=1", status=1)
    assert "what=die failed: The process that trained it was killed by SIGKILL" in result.stderr
    assert "what=raise failed: Env 0, in step, raised KeyError" in result.stderr
    assert [result_of(run)["status"] for run in runs_of("sweep")] == [
        "failed",
        "failed",
        "finished",
    ]
    Path("mended").touch()
    assert cli("resume sweep").exit_code == 0
    for run in runs_of("sweep")[:2]:
        assert_same_run(run, runs_of("sweep")[2])


def test_an_interrupted_and_then_killed_sweep_finishes_exactly():
    line = (
        f"{jax_env('Cue')} {TINY} seed=range(6) train.steps=40000 "
        "checkpoint.every=1000 hydra.launcher.width=2"
    )
    sweep(f"{line} run_dir=whole")
    process = start(f"train -m {line} run_dir=sweep")
    wait_for(lambda: logged_step("sweep/0_seed=0") > 2000, process)
    process.send_signal(signal.SIGINT)
    assert finish(process, 130)[1].splitlines()[-1].strip() == "rlrun resume sweep"
    assert {result_of(run)["status"] for run in runs_of("sweep")} == {"interrupted"}

    older = Path("sweep/0_seed=0/checkpoints/last.safetensors").read_bytes()
    process, reached = start("resume sweep"), logged_step("sweep/0_seed=0")
    wait_for(lambda: logged_step("sweep/0_seed=0") > reached + 3000, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    # As if the kill had come between the saves of two runs.
    Path("sweep/0_seed=0/checkpoints/last.safetensors").write_bytes(older)
    assert cli("resume sweep").exit_code == 0
    for run, whole in zip(runs_of("sweep"), runs_of("whole"), strict=True):
        assert_same_run(run, whole)


@pytest.mark.extras
def test_a_search_resumes_exactly_and_writes_its_winner():
    line = (
        f"{TINY} seed=0,1 learner.lr='tag(log,interval(1e-6,1e-1))' learner.double=true "
        "policy.eps_decay_steps='int(interval(10,99))' learner.gamma=0,0.5 "
        "hydra.sweeper.n_jobs=2 eval.episodes=20"
    )
    sweep(f"{line} hydra/sweeper=optuna hydra.sweeper.n_trials=14 run_dir=whole")
    process = start(f"train -m {line} hydra.sweeper.n_trials=13 run_dir=search")
    wait_for(lambda: Path("search/trial_003").exists(), process)
    process.send_signal(signal.SIGTERM)
    finish(process, 143)
    assert cli("resume search hydra.sweeper.n_trials=14").exit_code == 0
    trials = [
        json.loads(Path(name, "search.json").read_text())["trials"] for name in ("whole", "search")
    ]
    assert trials[0] == trials[1]
    assert len(runs_of("search")) == 2 * 14

    scores = np.reshape([result_of(run)["eval_return"] for run in runs_of("search")], (14, 2)).mean(
        axis=1
    )
    assert scores.min() < scores.max()
    best = yaml.safe_load(Path("search/best.yaml").read_text())
    assert best["learner"]["lr"] == trials[0][scores.argmax()]["learner.lr"]
    assert cli("train --config search/best.yaml seed=1 run_dir=again").exit_code == 0
    assert_same_state("again", runs_of("search")[2 * scores.argmax() + 1])
