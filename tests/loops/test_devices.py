"""One run on several devices, which here are forced CPU devices."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support.helpers import FIXED_SCHEDULES, TINY, assert_same_state, cli, result_of, tensors, train

FOUR = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
PPO = "algo=onppo preset=none model.hidden=[16] train.rollout=8 learner.lr_floor=1 eval.episodes=3"


def on_four_devices(code):
    return subprocess.run(
        [sys.executable, "-c", f"import rlrun\n{code}"],
        env=FOUR,
        check=True,
        stdout=subprocess.PIPE,
    ).stdout.decode()


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        f"{TINY} buffer=prioritized {FIXED_SCHEDULES} buffer.beta_steps=100",
        f"{PPO} env=pendulum env.num_envs=8 env.normalize_obs=true",
        f"{TINY} env.manager=base buffer.batch_size=6 {FIXED_SCHEDULES}",
    ],
)
def test_it_learns_as_one_device_does_and_resumes_exactly(line):
    words = [*line.split(), "devices=4"]
    on_four_devices(
        f"rlrun.train({words} + ['train.steps=192', 'run_dir=whole'])\n"
        f"rlrun.train({words} + ['train.steps=128', 'run_dir=parts'])\n"
        "rlrun.resume('parts', ['train.steps=192'])"
    )
    assert_same_state("parts", "whole")
    alone = train(f"{line} train.steps=192")
    assert result_of("whole")["updates"] == alone.updates > 0
    for name, tensor in tensors(alone.run_dir).items():
        np.testing.assert_allclose(tensors("whole")[name], tensor, 1e-3, 1e-4, err_msg=name)
    assert cli("eval whole").exit_code == 0  # With one device.
    assert cli("resume whole devices=1 train.steps=256").exit_code == 0


@pytest.mark.slow
def test_each_device_computes_only_its_part_of_the_envs_and_the_batch():
    program = on_four_devices(
        "import jax, numpy as np\n"
        "from rlrun.loops.jax_loop import JaxLoop\n"
        "from rlrun.loops.run_batch import RunBatch\n"
        "from support.helpers import TINY, setup_of\n"
        "setup = setup_of(f'{TINY} env.num_envs=20 buffer.batch_size=44')\n"
        "run = setup.run_spec(setup.env)\n"
        "loop = JaxLoop(RunBatch.on(1, jax.devices(), per_run=4), [run], 0, [])\n"
        "print(*(program.compiled.result().as_text() for program in loop.programs.values()))"
    )
    # The hidden layer's activations: 20 / 4 envs, and 44 / 4 transitions.
    assert "f32[5,16]" in program and "f32[11,16]" in program
    assert "f32[20,16]" not in program and "f32[44,16]" not in program
    assert "all-reduce" in program


def test_devices_that_are_not_there_are_refused():
    result = cli("check devices=64 env.num_envs=64")
    assert result.exit_code == 2
    assert "devices=64, but JAX finds" in result.stderr
