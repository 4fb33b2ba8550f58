from pathlib import Path

import pytest

import rlrun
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


@pytest.mark.parametrize("line", ["env.num_workers=2", "env.num_workers=3 env.shared_memory=false"])
def test_workers_give_the_same_run_as_one_process(line):
    assert_same_run(train(WALK).run_dir, train(f"{WALK} env.manager=subprocess {line}").run_dir)
    assert len(list(Path().glob("pid-*"))) > 3
    assert not env_processes()


@pytest.mark.parametrize(
    ("what", "message"),
    [("raise", "KeyError: 'the wheel came off'"), ("hang", "hangs"), ("die", "killed by SIGKILL")],
)
def test_a_worker_in_trouble_ends_the_run_with_its_cause_and_the_run_resumes(what, message):
    timeout = 2 if what == "hang" else 120
    line = f"{WALK} +env.kwargs.what={what} +env.kwargs.at=80"
    with pytest.raises(rlrun.RunError, match=message) as caught:
        train(f"{line} env.manager=subprocess env.timeout={timeout} run_dir=run")
    assert ("gym_envs.py" in caught.value.trace) == (what == "raise")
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


def test_workers_are_the_default_for_all_but_trivial_envs():
    assert setup_of("env=gym env.id=CartPole-v1").env.manager == "base"
    images = "env=gym env.id=support.gym_envs:images +env.kwargs={shape:[4,96,96],dtype:uint8}"
    assert setup_of(images).env.manager == "subprocess"
