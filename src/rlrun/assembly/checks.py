"""Whether a setup can run, found out by tracing it and with no training."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rlrun.agent import Agent, AgentState
from rlrun.assembly.build import Env, Setup
from rlrun.assembly.random_play import info_keys
from rlrun.config.schema import Config
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import AgentOutcomes, PyTree
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.networks.network import Network
from rlrun.system import runtime
from rlrun.system.cache import cached_shapes

log = logging.getLogger(__name__)

STEPS = 5000
"""Within so many steps of random play, a Python env must give each key that has a limit."""


def check_devices(setup: Setup, devices: Sequence[Any] | None) -> None:
    """`devices` is None if they are those of another machine."""
    wanted, envs = setup.config.devices, setup.config.env.num_envs
    if devices and wanted > len(devices):
        found = (
            f"devices={wanted}, but JAX finds {len(devices)} here: {runtime.describe(devices[0])}."
        )
        advice = f" To try it on a CPU, set JAX_NUM_CPU_DEVICES={wanted}."
        raise UsageError(found + advice if runtime.is_cpu(devices[0]) else found)
    if envs % wanted:
        raise UsageError(f"env.num_envs ({envs}) must be a multiple of devices ({wanted}).")


def check_limits(config: Config, env: Env | None) -> None:
    """A cost that the env never gives would look like a limit that is kept."""
    if not (env and (wanted := list(config.limits_by_key))):
        return
    if isinstance(env, JaxVectorEnv):
        given, advice = env.info_keys(), "."
    else:
        given = sorted(info_keys(env, wanted, STEPS))
        advice = (
            f" in {STEPS:,} steps of random play. If the key is only rare, give it as 0 at the "
            "other steps."
        )
    if missing := [key for key in wanted if key not in given]:
        raise UsageError(
            f"limits.{missing[0]} needs a number in the env's info[{missing[0]!r}], and that has "
            f"{', '.join(given) or 'no numbers'}{advice}"
        )


def check_shapes(setup: Setup) -> None:
    """Compute the shapes of the envs and of the state, at which an env or a part may raise."""
    for env in {id(env): env for env in (setup.env, setup.eval_env)}.values():
        if isinstance(env, JaxVectorEnv):
            env.check()
    agent = setup.agent
    state = state_shapes(agent)
    with user_code("Storing a step"):
        cached_shapes(_store_a_step, agent, state)


def check_iteration(agent: Agent) -> None:
    """Trace acting and learning, where a mistake in a user's own part shows."""

    def iteration(agent: Agent, state: AgentState, step: Step) -> PyTree:
        obs, key = trees.repeat(agent.spaces.blank_obs(), agent.num_envs), jax.random.key(0)
        given = state.deployed, state.memory, obs
        acted = agent.act(*given, key, step), agent.step(*given)
        return acted, agent.update(state, key, step), agent.schedules(step)

    with user_code("Acting and learning"):
        jax.eval_shape(iteration, agent, state_shapes(agent), Step.at(0))


def state_shapes(agent: Agent) -> AgentState:
    with user_code("Setting up the agent"):
        shapes: AgentState = cached_shapes(_initial_state, agent)
    return shapes


def size_of(shapes: PyTree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def warn_of_guessed_images(setup: Setup) -> None:
    """Nothing but its meaning tells a table of numbers from an image that is not in bytes."""
    model, ships = setup.config.model, (setup.config.env._target_ or "").startswith("rlrun.")
    if model.get("images") != "auto" or ships or setup.agent.spaces.players:
        return
    for leaf in filter(Network(conv=model.get("conv")).convolves, setup.agent.spaces.leaves):
        if leaf.space.dtype not in ("uint8", "bool"):
            log.warning(
                f"The observation{leaf.name}, {leaf.space}, is taken for an image by its shape, "
                "and is convolved. If it is a table of figures, set model.images=flatten "
                "env.normalize_obs=true. If it is an image, model.images=convolve says so."
            )


def _initial_state(agent: Agent) -> AgentState:
    return agent.init(jax.random.key(0))


def _store_a_step(agent: Agent, state: AgentState) -> AgentState:
    steps = agent.blank_transitions()
    if players := agent.spaces.players:
        no = np.zeros((agent.num_envs, players), bool)
        steps = steps._replace(agents=AgentOutcomes(*map(jnp.asarray, (np.float32(no), no, no))))
    return agent.observe(state, steps)
