"""Whether a run fits in memory, found out before anything is allocated."""

import math
from typing import Any

import jax
import numpy as np
from rich.filesize import decimal

from rlrun.agent import Agent, AgentState
from rlrun.assembly.build import Setup
from rlrun.assembly.checks import check_shapes, size_of, state_shapes
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import PyTree
from rlrun.loops.run_batch import RunBatch
from rlrun.system import machine, runtime

COPIES_OF_ACTIVATIONS = 32
"""A generous count, over several networks, their gradients and the patches of convolutions."""


def check_memory(setup: Setup, device: Any) -> None:
    """It checks the shapes too, after the state's size and before compiling anything."""
    agent = setup.agent
    state = state_shapes(agent)
    buffer_device = runtime.host_device() if agent.buffer.in_host_memory else device
    if buffer_device is None:
        raise UsageError(
            f"buffer={setup.config.buffer['name']} is kept by JAX's CPU, which JAX_PLATFORMS "
            "leaves out. Add it after the accelerator, as in JAX_PLATFORMS=cuda,cpu."
        )
    if (needed := size_of((state, agent))) > (free := machine.free_memory(buffer_device)):
        buffer = size_of(state.buffer)
        advice = "Lower buffer.capacity"
        if not runtime.is_cpu(buffer_device):
            advice += ", or use buffer=deque"
        raise UsageError(
            f"This run needs {decimal(needed)} of memory, of which the buffer takes "
            f"{decimal(buffer)}, but the {buffer_device.platform} has {decimal(free)} free. "
            f"{advice if 2 * buffer > needed else 'Use a smaller model'}."
        )
    check_shapes(setup)
    free = machine.free_memory(device) - needed * (buffer_device is device)
    # Compiling takes seconds, so it is left out where even a generous guess fits.
    if _guess_scratch(setup, state) > free:
        scratch = _scratch(setup, state, device) // setup.config.devices
        if scratch > free:
            raise UsageError(
                f"One step of acting and learning needs {decimal(scratch)} of memory besides the "
                f"run's state, but the {device.platform} has {decimal(free)} free. Use a smaller "
                "model, or lower env.num_envs, train.rollout, buffer.batch_size or eval.episodes."
            )


def _guess_scratch(setup: Setup, state: AgentState) -> int:
    agent, config = setup.agent, setup.config
    windows = config.buffer.get("batch_size", config.iteration_steps)
    rows = max(windows * agent.window, config.iteration_steps, config.eval.episodes)
    leaves = jax.tree.leaves((state.learner.params, state.addons))
    widths = sum(max(leaf.shape, default=1) for leaf in leaves)
    inputs = sum(math.prod(leaf.space.shape) for leaf in agent.spaces.leaves)
    widths *= max((leaf.space.shape[0] for leaf in agent.spaces.row_masks), default=1)
    shuffles = config.learner.get("epochs", 1)
    return int(4 * COPIES_OF_ACTIVATIONS * rows * (widths + inputs + shuffles))


def _scratch(setup: Setup, state: AgentState, device: Any) -> int:
    """What XLA plans to allocate within a call."""
    agent = setup.agent
    rows = max(agent.num_envs, setup.config.eval.episodes)
    obs = jax.eval_shape(lambda: trees.repeat(agent.spaces.blank_obs(), rows))
    with user_code("Acting and learning"), jax.disable_jit(False):
        program = RunBatch.on(1, [device]).compile(
            _act_and_learn, agent, state, obs, Step.at(0), np.uint32(0), donate=(1,)
        )
    return int(program.compiled.result().memory_analysis().temp_size_in_bytes)


def _act_and_learn(agent: Agent, state: AgentState, obs: PyTree, step: Step, seed: Any) -> PyTree:
    acted = agent.step(state.deployed, agent.initial_carry(obs.count), obs)
    return acted, agent.update(state, jax.random.key(seed), step)
