import json
import random
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import yaml

import rlrun
from rlrun.runs.checkpoint import Checkpoint
from support.helpers import (
    TINY,
    agent_and_state,
    assert_same_run,
    assert_same_state,
    cli,
    finish,
    gym_env,
    history,
    logged_step,
    metrics,
    result_of,
    start,
    train,
    train_until,
    wait_for,
)

DIE_WHILE_SAVING = """
import os, sys, rlrun, rlrun.runs.checkpoint as checkpoint
save_file = checkpoint.save_file
def save_half(tensors, path, metadata):
    save_file(tensors, path, metadata)
    if path.name == "last.safetensors":
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), 9)
checkpoint.save_file = save_half
rlrun.resume(sys.argv[1])
"""


@pytest.mark.slow
@pytest.mark.parametrize(("manager", "steps"), [("jax", 40_000), ("base", 8000)])
def test_a_run_killed_at_random_moments_ends_as_one_left_alone(monkeypatch, manager, steps):
    line = (
        f"{TINY} env.manager={manager} train.steps={steps} env.normalize_obs=true learner.n_step=3"
    )
    line += f" log.every={steps // 130} eval.every={steps // 17} checkpoint.every={steps // 60}"
    monkeypatch.delenv("XLA_FLAGS")  # With the compiler's optimisations, as users run it.
    finish(start(f"train {line} run_dir=whole"))
    chance = random.Random(0)
    for kill, command in enumerate([f"train {line} run_dir=run", "resume run", "resume run"]):
        process, target = start(command), (kill + 0.5 + chance.random() / 2) * steps / 6
        wait_for(lambda target=target: logged_step("run") > target, process)
        time.sleep(chance.random() / 50)
        process.kill()
        finish(process, -signal.SIGKILL)
    assert (
        subprocess.run([sys.executable, "-c", DIE_WHILE_SAVING, "run"]).returncode
        == -signal.SIGKILL
    )
    assert result_of("run")["status"] == "running"
    finish(start("resume run"))
    assert_same_run("run", "whole")
    assert len(list(Path("run/checkpoints").iterdir())) == 3


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_prints_the_command_to_resume(number):
    process = start(f"train {TINY} train.steps=1e9 log.every=400 'run_dir=my run'")
    wait_for(lambda: logged_step("my run"), process)
    process.send_signal(number)
    _, err = finish(process, 128 + number)
    assert shlex.split(err.splitlines()[-1]) == ["rlrun", "resume", "my run"]
    assert "Traceback" not in err
    result = result_of("my run")
    assert result["status"] == "interrupted"
    assert (
        Checkpoint(Path("my run/checkpoints/last.safetensors")).header.step == result["steps"] > 0
    )


def test_a_run_killed_before_its_first_checkpoint_starts_again():
    run = train_until(TINY, 200)
    (run / "checkpoints/last.safetensors").unlink()
    never_saved = result_of(run) | {"status": "running", "steps": 0, "saved_steps": 0}
    (run / "result.json").write_text(json.dumps(never_saved))
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"step": 2')
    rlrun.resume(run)
    assert_same_run(run, train(TINY).run_dir)


def test_a_run_killed_when_it_had_only_its_config_starts_from_that():
    Path("run").mkdir()
    Path("run/config.yaml").write_text(cli(f"train {TINY} --cfg job").stdout)
    rlrun.resume("run")
    assert_same_run("run", train(TINY).run_dir)


@pytest.mark.slow
def test_a_finished_run_is_left_alone_or_extended_with_its_own_settings():
    run = train(f"{TINY} learner.lr=0.01 log.every=40 policy.eps_end=0.3").run_dir
    before = {file: file.stat().st_mtime_ns for file in run.rglob("[!.]*.*")}
    result = cli(f"resume {run}")
    assert (result.exit_code, "already finished" in result.stderr) == (0, True)
    assert cli(f"resume {run} train.steps=800 learner.lr=1").exit_code == 2
    assert before == {file: file.stat().st_mtime_ns for file in run.rglob("[!.]*.*")}

    assert rlrun.resume(run, ["train.steps=4000"]).updates == 990
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert (config["train"]["steps"], config["learner"]["lr"]) == (4000, 0.01)
    assert {row["train/eps"] for row in metrics(run)[2:] if "train/eps" in row} == {0.3}
    assert_same_state(run, rlrun.train(config=run / "config.yaml").run_dir)


def test_a_run_cannot_be_cut_shorter_than_it_is():
    with pytest.raises(rlrun.UsageError, match="at least the 200 steps"):
        rlrun.resume(train_until(TINY, 200), ["train.steps=100"])


@pytest.mark.slow
def test_an_envs_exception_shows_its_traceback_and_the_run_resumes_from_within_an_iteration():
    line = f"{gym_env('Trouble')} +env.kwargs.what=raise +env.kwargs.at=53 {TINY} train.rollout=5"
    result = cli(f"train {line} run_dir=run")
    assert result.exit_code == 1
    assert 'raise KeyError("the wheel came off")' in result.stderr
    assert (result_of("run")["status"], result_of("run")["steps"]) == ("failed", 4 * 52)
    Path("mended").touch()
    rlrun.resume("run")
    assert_same_run("run", train(line).run_dir)


def test_an_evaluation_that_failed_is_made_up_for():
    line = f"{gym_env('Trouble')} +eval.env.kwargs={{what:raise,at:20}} {TINY} eval.every=200"
    with pytest.raises(rlrun.RunError, match="wheel"):
        train(f"{line} run_dir=run")
    Path("mended").touch()
    rlrun.resume("run")
    assert_same_run("run", train(line).run_dir)


@pytest.mark.slow
@pytest.mark.parametrize("buffer", ["uniform", "deque"])
def test_envs_that_do_not_replay_start_anew_and_no_window_joins_two_episodes(caplog, buffer):
    run = train_until(f"{gym_env('Trouble')} +env.kwargs.what=unseeded {TINY} buffer={buffer}", 200)
    assert "does not repeat itself" in caplog.text
    assert rlrun.resume(run).steps == 400
    assert "4 of 4 envs did not replay" in caplog.text
    stored = history(agent_and_state(run)[1].buffer)
    np.testing.assert_array_equal(stored.obs.value[1:, 0] == 0, stored.truncated[:-1])
    assert {row["train/length"] for row in metrics(run) if "train/length" in row} == {23}


@pytest.mark.slow
def test_a_buffer_in_host_memory_stays_there_and_trains_as_one_on_the_device():
    line = f"env.manager=base {TINY} train.rollout=2 train.updates=3"
    run = train_until(f"{line} buffer=deque", 200)
    rlrun.resume(run)
    assert_same_run(run, train(line).run_dir)

    # The second of two host devices stands in for an accelerator.
    script = f"""
import jax, rlrun, rlrun.system.runtime as runtime
from rlrun.loops.python_loop import PythonLoop
jax.config.update("jax_num_cpu_devices", 2)
runtime.devices = lambda kind: jax.devices()[1:]
snapshot = PythonLoop.snapshot
def show(loop, run):
    parts = (loop.host_buffer.state, loop.carry)
    print([sorted({{x.device.id for x in jax.tree.leaves(part)}}) for part in parts])
    return snapshot(loop, run)
PythonLoop.snapshot = show
rlrun.resume(rlrun.train("{TINY} buffer=deque".split()).run_dir, ["train.steps=440"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[0], [1]]\n" * 2
