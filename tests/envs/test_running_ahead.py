"""Workers that do not wait for one another, on this machine and on Ray, and that crash."""

import os
from pathlib import Path

import numpy as np
import pytest

import rlrun
from rlrun.envs.python.workers import WorkerPool
from rlrun.pipelines.check import expected_maximum
from support.helpers import (
    FIXED_SCHEDULES,
    TINY,
    agent_and_state,
    assert_same_run,
    assert_same_state,
    cli,
    env_processes,
    finish,
    history,
    metrics,
    result_of,
    start,
    train,
    train_until,
)

WALK = "env=gym env.id=support.simulators:Walk env.num_envs=3 learner.gamma=0.9"
DQN = f"algo=dqn {TINY} train.lag=8"
PPO = (
    "algo=onppo preset=none model.hidden=[16] train.rollout=16 train.steps=384 "
    "learner.minibatches=2 eval.episodes=3 log.tensorboard=false"
)
MEMORY = "model.memory=gru model.memory_size=8 model.previous_reward=true buffer.sequence_length=4"
UNEVEN = "env.manager=subprocess +env.kwargs.sleep=0.01"
TEAM = "env=pettingzoo env.id=support.team_envs:Relay +env.kwargs.masks=info env.num_envs=3"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("line", "workers"),
    [
        (f"{WALK} {PPO}", UNEVEN),
        slow(f"{WALK} {DQN} env.duration=time", f"{UNEVEN} env.num_workers=2"),
        slow(f"{WALK} {PPO} {MEMORY} +env.kwargs.box=true", UNEVEN),
        slow(f"{WALK} {DQN} {MEMORY} buffer.burn_in=2", UNEVEN),
        slow(f"{WALK} {DQN} buffer=deque", UNEVEN),
        slow(f"{TEAM} {PPO.replace('onppo', 'mappo')}", "env.manager=subprocess env.num_workers=3"),
    ],
    ids=["ppo", "dqn", "ppo with memory", "dqn with memory", "buffer on the host", "team"],
)
def test_results_depend_neither_on_timing_nor_on_the_workers(line, workers):
    assert_same_run(train(f"{line} env.manager=base").run_dir, train(f"{line} {workers}").run_dir)


@pytest.mark.parametrize(("line", "steps"), [(PPO, 16), slow(DQN, 8)], ids=["ppo", "dqn"])
def test_envs_run_ahead_of_a_stuck_one_up_to_the_next_weights(monkeypatch, line, steps):
    answers, held, seen = WorkerPool.answers, [], []

    def hold_back_the_first(pool, seconds):
        found = answers(pool, seconds)
        if seen or not any(share.steps for share in pool.shares):
            return found
        held.extend(answer for answer in found if answer.share is pool.shares[0])
        if (found := [answer for answer in found if answer not in held]) or pool.busy:
            return found
        seen.extend(share.steps for share in pool.shares)
        return held

    monkeypatch.setattr("rlrun.loops.worker_loop.PAUSE_EVERY_S", 1e3)
    monkeypatch.setattr(WorkerPool, "answers", hold_back_the_first)
    train(f"{WALK} {line} env.manager=subprocess env.num_workers=3 log.every=192 eval.every=0")
    assert seen == [1, steps, steps]


def test_a_crash_costs_its_episode_and_nothing_else():
    line = f"{WALK} {DQN} +env.kwargs.dies_every=40 train.steps=300 eval.every=0 eval.episodes=1"
    result = cli(f"train {line} eval.random_play=false run_dir=run")
    assert result.exit_code == 0, result.output
    # Each worker finishes 39 steps, so 100 steps take two restarts.
    assert max(row.get("train/env_restarts", 0) for row in metrics("run")) == 6
    assert result_of("run")["env_restarts"] == 6
    ring = agent_and_state("run")[1].buffer
    for env in range(3):
        steps = history(getattr(ring, "ring", ring), env)
        age, ended = steps.obs.value[:, 1], steps.terminated | steps.truncated
        assert (steps.next_obs.value[:, 1] == age + 1).all()
        assert (age[1:] == np.where(ended[:-1], 0, age[:-1] + 1)).all()
        assert ended[[38, 77]].all()
    assert not env_processes()


@pytest.mark.slow
@pytest.mark.parametrize("line", [f"{PPO} {MEMORY}", f"{DQN} buffer=deque"], ids=["ppo", "dqn"])
def test_crashes_repeat_no_seed_and_do_not_make_a_run_depend_on_timing(line):
    line = f"{WALK} {line} +env.kwargs.dies_every=50 env.num_workers=3"
    first = train(line).run_dir
    assert_same_run(first, train(f"{line} {UNEVEN}").run_dir)
    Path("seeds").unlink()
    train(f"{line} eval.episodes=0")
    seeds = Path("seeds").read_text().split()[3:]  # After those of the env's first test.
    assert len(set(seeds)) == len(seeds) > 20


@pytest.mark.slow
def test_a_worker_that_hangs_is_replaced():
    result = train(f"{WALK} {DQN} env.manager=subprocess +env.kwargs.hangs_at=70 env.timeout=3")
    assert (result.status, result.env_restarts > 0) == ("finished", True)
    assert not env_processes()


@pytest.mark.slow
def test_an_env_that_keeps_dying_stops_the_run_saved():
    Path("brittle.py").write_text(
        "import os, pathlib\nfrom support.simulators import Walk\n\n"
        "class Brittle(Walk):\n"
        "    def step(self, action):\n"
        "        if self.steps == 70 or pathlib.Path('broken').exists():\n"
        "            pathlib.Path('broken').touch()\n"
        "            os.abort()\n"
        "        return super().step(action)\n"
    )
    with pytest.raises(rlrun.RunError, match=r"SIGABRT.*5 times in a row") as caught:
        train(f"{WALK} {DQN} env.id=brittle:Brittle eval.every=0 run_dir=run")
    assert "brittle.py" in caught.value.trace
    assert result_of("run")["status"] == "failed"
    assert result_of("run")["saved_steps"] == result_of("run")["steps"] > 0


@pytest.mark.slow
@pytest.mark.extras
def test_ray_gives_the_same_bits_replaces_workers_and_resumes_a_run_of_processes(tmp_path):
    # Without this file Ray asks cloud metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environ = os.environ | {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    Path("mine.py").write_text("from support.simulators import Walk\n\nclass Mine(Walk): ...\n")
    line = f"{WALK} {DQN} {FIXED_SCHEDULES} env.id=mine:Mine eval.every=0 log.every=48"

    line += " eval.episodes=1 eval.choice_episodes=0 eval.random_play=false"
    dying = f"{line} +env.kwargs.dies_every=100"
    finish(start(f"train {dying} env.manager=ray run_dir=on_ray", env=environ))
    assert result_of("on_ray")["env_restarts"] == 3
    assert_same_run("on_ray", train(f"{dying} env.manager=subprocess").run_dir)

    stopped = train_until(f"{line} env.manager=subprocess", 100)
    finish(start(f"resume {stopped} env.manager=ray", env=environ))
    assert_same_state(stopped, train(f"{line} env.manager=base").run_dir)


def test_the_slowest_of_ten_uneven_steps():
    assert expected_maximum([2] * 9 + [20], 10) == pytest.approx(20 - 18 * 0.9**10)


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ("CartPole-v1", "base suits it"),
        ("support.simulators:Walk", "subprocess suits it, since its code can end its process"),
    ],
)
def test_check_says_what_a_step_costs_and_which_manager_suits(env, advice):
    output = " ".join(cli(f"check env=gym env.id={env} algo=dqn").output.split())
    assert advice in output
    assert "ms on average, with a median of" in output
