import subprocess
import sys
from pathlib import Path

import pytest

import rlrun
from rlrun.assembly import envs as build
from rlrun.assembly.managers import workers_are_faster
from support.helpers import (
    TINY,
    assert_same_run,
    assert_same_state,
    env_processes,
    finish,
    gym_env,
    logged_step,
    result_of,
    setup_of,
    start,
    train,
    wait_for,
)

WALK = f"{gym_env('Trouble')} {TINY} env.num_envs=3"


@pytest.mark.slow
@pytest.mark.parametrize("line", ["env.num_workers=2", "env.num_workers=3 env.shared_memory=false"])
def test_workers_give_the_same_run_as_one_process(line):
    assert_same_run(train(WALK).run_dir, train(f"{WALK} env.manager=subprocess {line}").run_dir)
    assert len(list(Path().glob("pid-*"))) > 3
    assert not env_processes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("what", "message"),
    [("raise", "KeyError: 'the wheel came off'"), ("hang", "hangs"), ("die", "killed by SIGKILL")],
)
def test_a_worker_in_trouble_ends_the_run_with_its_cause_and_the_run_resumes(what, message):
    timeout = 2 if what == "hang" else 120
    line = f"{WALK} +env.kwargs.what={what} +env.kwargs.at=80"
    with pytest.raises(rlrun.RunError, match=message) as caught:
        train(f"{line} env.manager=subprocess env.timeout={timeout} env.restarts=0 run_dir=run")
    assert ("gym_envs.py" in caught.value.trace) == (what != "die")
    assert not env_processes()
    assert (result_of("run")["status"], result_of("run")["steps"]) == ("failed", 3 * 79)

    Path("mended").touch()
    rlrun.resume("run", ["env.timeout=120"])
    assert_same_state("run", train(line).run_dir)


def test_even_a_hanging_worker_ends_when_its_parent_is_killed():
    process = start(
        f"train {WALK} env.manager=subprocess +env.kwargs.what=hang log.every=177 run_dir=run"
    )
    wait_for(lambda: logged_step("run") == 177, process)
    assert env_processes()
    process.kill()
    finish(process, -9)
    wait_for(lambda: not env_processes())


@pytest.mark.parametrize(
    ("step_s", "envs", "cores", "faster"),
    [
        (10e-6, 4, 2, False),
        (250e-6, 2, 2, False),  # The two envs would save 250 µs, which is less than a dispatch.
        (1e-3, 4, 2, True),
        (50e-6, 256, 8, True),
        (1, 1, 8, False),
        (1, 8, 1, False),
    ],
)
def test_workers_must_save_more_than_they_cost(step_s, envs, cores, faster):
    assert workers_are_faster(step_s, envs, cores) == faster


def test_auto_takes_workers_for_a_slow_env_only(monkeypatch):
    line = "env=gym env.id=CartPole-v1"
    probe = build.probe.probe
    for step_s, manager in ((20e-6, "base"), (5e-3, "subprocess")):
        times = {"step_s": step_s, "computing_s": step_s}
        monkeypatch.setattr(build.probe, "probe", lambda *x, t=times: probe(*x)._replace(**t))
        assert setup_of(line).env.manager == manager


def test_a_worker_does_not_import_jax():
    code = "import sys, rlrun.system.child, rlrun.envs.python.probe; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
