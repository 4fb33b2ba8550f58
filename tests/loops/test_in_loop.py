"""A Python env that is stepped from within the compiled loop behaves as one that is dispatched."""

import json
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.loops.python_loop import PythonLoop
from rlrun.loops.python_steps import MOST_LOOPED_STEPS
from rlrun.system import callback
from support.helpers import (
    TINY,
    assert_same_run,
    assert_same_state,
    cli,
    finish,
    metrics,
    result_of,
    setup_of,
    start,
    train,
    train_until,
    wait_for,
)

ENV = "env=gym env.manager=base env.id=support.plain_envs:"
WALK = f"{ENV}Walk {TINY} env.num_envs=3"
PPO = "algo=onppo preset=none model.hidden=[16] train.rollout=8 train.steps=256 eval.episodes=2"


@pytest.fixture
def served(monkeypatch):
    """One entry for each call of a compiled loop."""
    calls, serve = [], callback.serve
    monkeypatch.setattr(callback, "serve", lambda *args: calls.append(None) or serve(*args))
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        WALK,
        f"env=pendulum env.manager=base algo=td3 {TINY} buffer=prioritized",
        f"env=cartpole env.manager=base {PPO} env.normalize_obs=true",
        f"env=gym env.id=Taxi-v4 {TINY} train.rollout=2",
        # Here nothing in an update depends on the step count's low word.
        f"env=pendulum env.manager=base algo=sac {TINY} train.warmup=255",
    ],
)
def test_both_ways_give_the_same_run(served, line):
    dispatched = train(f"{line} env.in_loop=false").run_dir
    assert not served
    assert_same_run(train(line).run_dir, dispatched)
    assert served


@pytest.mark.parametrize(("cores", "on_main_thread"), [(1, False), (2, True)])
def test_a_replays_envs_step_beside_its_update_only_with_a_spare_core(
    monkeypatch, cores, on_main_thread
):
    line, threads, step = f"{WALK} eval.episodes=0", set(), PythonLoop._exchange
    dispatched = train(f"{line} env.in_loop=false").run_dir
    monkeypatch.setattr("rlrun.training.preflight.usable_cores", lambda: cores)
    monkeypatch.setattr(
        PythonLoop, "_exchange", lambda *x: threads.add(threading.current_thread()) or step(*x)
    )
    run = train(line).run_dir
    assert {each is threading.main_thread() for each in threads} == {on_main_thread}
    assert_same_state(run, dispatched)
    assert metrics(run) == metrics(dispatched)


def test_steps_beyond_those_of_one_call_get_keys_of_their_own(monkeypatch):
    monkeypatch.setattr("rlrun.loops.python_loop.PAUSE_EVERY_S", 1e3)
    line = (
        f"{WALK} train.steps={3 * (MOST_LOOPED_STEPS + 20)} train.warmup=1e6 eval.episodes=0 "
        "eval.choice_episodes=0 eval.every=0 log.every=0 checkpoint.every=0"
    )
    assert_same_state(train(line).run_dir, train(f"{line} env.in_loop=false").run_dir)


@pytest.mark.parametrize(
    "line",
    [
        f"{WALK} eval.deterministic=false",
        pytest.param(f"{WALK} model.memory=gru model.previous_reward=true", marks=pytest.mark.slow),
        pytest.param(f"env=gym env.id=Taxi-v4 {TINY}", marks=pytest.mark.slow),
    ],
)
def test_both_ways_give_the_same_evaluation(served, line):
    run = train(line).run_dir
    served.clear()
    command = f"eval {run} --json --episodes 7 eval.num_envs=4"
    dispatched = json.loads(cli(f"{command} env.in_loop=false").stdout)
    assert not served
    assert json.loads(cli(command).stdout) == dispatched
    assert len(served) == 2


def test_an_envs_error_in_an_evaluation_is_shown():
    changes = "+env.kwargs.what=raise +env.kwargs.at=60 eval.num_envs=1"
    result = cli(f"eval {train(WALK).run_dir} {changes}")
    assert (result.exit_code, "the wheel came off" in result.stderr) == (1, True)


def test_a_stopped_run_resumes_exactly_in_either_way():
    line = f"{WALK} log.every=90"
    whole = train(line).run_dir
    for changes in ([], ["env.in_loop=false"]):
        run = train_until(line, 180, signal.SIGINT)
        assert result_of(run)["steps"] < result_of(whole)["steps"]
        assert_same_run(rlrun.resume(run, changes).run_dir, whole)


@pytest.mark.parametrize(
    ("what", "message"),
    [("raise", "KeyError: 'the wheel came off'"), ("exit", "SystemExit"), ("reshape", "shape")],
)
def test_an_envs_error_is_shown_and_the_steps_before_it_are_saved(served, what, message):
    line = f"{WALK} +env.kwargs.what={what} +env.kwargs.at=80"
    with pytest.raises(rlrun.RunError, match=message) as caught:
        train(f"{line} run_dir=run")
    assert served
    assert ("plain_envs.py" in caught.value.trace) == (what != "reshape")
    assert (result_of("run")["status"], result_of("run")["steps"]) == ("failed", 3 * 79)
    Path("mended").touch()
    rlrun.resume("run")
    assert_same_state("run", train(line).run_dir)


@pytest.mark.slow
@pytest.mark.parametrize("what", ["sleep", "spin"])
def test_a_second_ctrl_c_ends_a_run_whose_env_hangs(what):
    process = start(f"train {WALK} +env.kwargs.what={what} run_dir=run")
    wait_for(Path("reached").exists, process)
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.5)
    finish(process, 130)
    assert result_of("run")["status"] == "interrupted"


def test_the_env_computes_with_the_callers_floating_point_settings(served):
    rows = metrics(train(f"{ENV}Subnormal {TINY} env.num_envs=3").run_dir)
    assert {row["train/return"] for row in rows if "train/return" in row} == {23}
    with np.errstate(over="raise"), pytest.raises(rlrun.RunError, match="overflow"):
        train(f"{WALK} +env.kwargs.what=overflow")
    assert served


def own_env(before="", step="pass", at=50):
    Path("own.py").write_text(
        f"from support.plain_envs import Walk\n{before}\n"
        "class Own(Walk):\n"
        "    def step(self, action):\n"
        f"        if self.steps >= {at}:\n            {step}\n"
        "        return super().step(action)\n"
    )
    return f"env=gym env.manager=base env.id=own:Own {TINY} env.num_envs=3"


@pytest.mark.parametrize(
    ("before", "step"),
    [
        ("", "import jax.numpy as jnp; (jnp.ones((64, 64)) @ jnp.ones((64, 64))).tolist()"),
        ("from signal import SIGUSR1, SIG_DFL, signal", "signal(SIGUSR1, SIG_DFL)"),
        ("import database", "database.connection.execute('select 1')"),
    ],
)
def test_an_env_that_needs_its_own_thread_late_in_an_episode_trains(served, before, step):
    Path("database.py").write_text("import sqlite3\nconnection = sqlite3.connect(':memory:')")
    assert rlrun.train(own_env(before, step).split()).status == "finished"
    assert not served


MULTIPLY = "(jnp.ones((64, 64)) @ jnp.ones((64, 64))).tolist()"
HIDDEN_JAX = "jnp = __import__('jax').numpy"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "at"), [("import jax.numpy as jnp", 50), (HIDDEN_JAX, 2)], ids=["late", "hidden"]
)
def test_an_env_that_uses_jax_trains_though_the_loop_is_asked_for(before, at):
    line = own_env(before, MULTIPLY, at)
    process = start(f"train {line} env.in_loop=true")
    try:
        assert "env.in_loop=true is ignored" in process.communicate(timeout=300)[1]
    finally:
        process.kill()
    assert process.returncode == 0


def test_a_use_of_jax_that_nothing_foretold_stops_the_run_and_does_not_hang_it():
    with pytest.raises(rlrun.RunError, match=r"Set env\.in_loop=false"):
        train(f"{own_env(HIDDEN_JAX, MULTIPLY)} env.in_loop=true run_dir=run")
    assert rlrun.resume("run", "env.in_loop=false").status == "finished"


@pytest.mark.parametrize(
    ("line", "in_loop"),
    [
        ("env=cartpole env.manager=base", True),
        ("env=cartpole env.manager=base env.wrappers=[TimeAwareObservation]", True),
        ("env=gym env.id=CartPole-v1 +env.kwargs.render_mode=rgb_array", False),
        ("env=gym env.id=phys2d/CartPole-v1 env.check_bounds=false", False),  # Written in JAX.
        ("env=maze env.manager=base", False),  # Likewise.
        ("env=gym env.id=support.gym_envs:Count3", False),  # Its module imports `signal`.
        ("env=gym env.id=support.gym_envs:Count3 env.in_loop=true", True),
        ("env=maze env.manager=base env.in_loop=true", False),
    ],
)
def test_which_envs_are_stepped_in_the_loop(line, in_loop):
    assert setup_of(line).env.in_loop == in_loop
