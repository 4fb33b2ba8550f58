import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file
from typer.testing import CliRunner

import rlrun
from rlrun.assembly.build import Builder
from rlrun.assembly.checks import state_shapes
from rlrun.cli.app import app
from rlrun.config.request import Request
from rlrun.pipelines import train as training
from rlrun.runs.checkpoint import Checkpoint
from rlrun.runs.metrics import read_metrics

REPO = Path(__file__).parents[2]
RLRUN = str(Path(sys.executable).with_name("rlrun"))

TINY = (
    "preset=none model.hidden=[16] train.steps=400 train.warmup=40 buffer.capacity=300 "
    "buffer.batch_size=8 eval.episodes=3 eval.max_steps=30 log.tensorboard=false"
)
"""A moment of DQN, with a buffer that wraps round."""

FIXED_SCHEDULES = "policy.eps_decay_steps=100 learner.lr_decay_steps=400"
"""By default they follow `train.steps`, so that an extended run differs from a longer one."""

FROZEN = "learner.lr=0 env.normalize_obs=false learner.normalize_value=false"


def approx(expected, **tolerance):
    """`pytest.approx`, which by itself takes no JAX array."""
    return pytest.approx(jax.tree.map(float, expected), **tolerance)


def jax_env(name):
    return f"env=gym env.manager=jax env._target_=support.jax_envs:{name}"


def gym_env(name):
    return f"env=gym env.manager=base env.id=support.gym_envs:{name}"


def config_of(line, **sources):
    return Request.of(shlex.split(line), **sources).config()


def setup_of(line):
    return Builder(cores=2).setup(config_of(line))


def train(line):
    return rlrun.train(shlex.split(line))


def train_until(line, step, number=signal.SIGTERM):
    """Train, and send this process a signal at the first report from `step` on."""
    folders = []

    def watch(progress):
        if progress.step >= step and not folders:
            folders.append(progress.run_dir)
            signal.raise_signal(number)

    with pytest.raises(rlrun.Interrupted):
        training.train(Request.of(shlex.split(line)), watch)
    return folders[0]


def cli(line):
    """The command, within this process."""
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def start(line, **options):
    """The installed command, as a process."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([RLRUN, *shlex.split(line)], **pipes, **options)


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, out + err
    return out, err


def wait_for(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def env_processes():
    """Other living processes in which a `Trouble` env was made."""
    pids = {int(file.name[4:]) for file in Path().glob("pid-*")} - {psutil.Process().pid}
    found = psutil.process_iter(["pid", "status"])
    return [p for p in found if p.info["pid"] in pids and p.info["status"] != psutil.STATUS_ZOMBIE]


def result_of(run):
    return json.loads(Path(run, "result.json").read_text())


def tensors(run, which="last", prefix=""):
    found = load_file(Path(run, "checkpoints", f"{which}.safetensors"))
    return {name: tensor for name, tensor in found.items() if name.startswith(prefix)}


def metrics(run):
    rows = read_metrics(Path(run, "metrics.jsonl"))
    return [{k: v for k, v in row.items() if not k.startswith("time/")} for row in rows]


def logged_step(run):
    return max((row["step"] for row in metrics(run)), default=0)


def assert_same_state(run, other, which="last"):
    ours, theirs = tensors(run, which), tensors(other, which)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def assert_same_run(run, other):
    assert_same_state(run, other)
    assert_same_state(run, other, "best")
    assert metrics(run) == metrics(other)
    untimed = [
        {k: v for k, v in result_of(r).items() if not k.endswith("_s")} for r in (run, other)
    ]
    assert untimed[0] == untimed[1]


def agent_and_state(run):
    """A stored run's agent, with its whole state on the device."""

    agent = Builder(cores=2).setup(config_of("", config_file=Path(run, "config.yaml"))).agent
    saved = Checkpoint(Path(run, "checkpoints", "last.safetensors"))
    state = saved.fill({"training": {"agent": state_shapes(agent)}})["training"]["agent"]
    return agent, jax.device_put(state)


def history(ring, env=0):
    """All that one env has in a ring, oldest first, as one window."""
    count = int(ring.filled)
    window = ring.windows(np.array([count - 1]), np.array([env]), count).window

    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], window)
