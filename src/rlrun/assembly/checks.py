"""Whether the parts of a setup can work together, found out without training."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from rlrun.agent import Agent, AgentState
from rlrun.assembly.build import Setup
from rlrun.buffers.hindsight import HindsightReplay
from rlrun.config import catalog
from rlrun.config.groups import compose_groups
from rlrun.config.validate import lacks_soft_target, part_class
from rlrun.core.clock import Step
from rlrun.core.errors import UsageError, user_code
from rlrun.core.types import PyTree
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.learners.dqn import DQNLearner
from rlrun.networks.network import Network
from rlrun.protocols import Checkable
from rlrun.system import runtime
from rlrun.system.cache import cached_shapes

log = logging.getLogger(__name__)


def check_parts(setup: Setup) -> None:
    config, agent = setup.config, setup.agent
    learner = agent.learner
    if agent.policy.takes != learner.output:
        fitting = _options("policy", lambda cls: cls.takes == learner.output)
        raise UsageError(
            f"policy={config.policy['name']} acts on {agent.policy.takes}, but "
            f"learner={config.learner['name']} gives {learner.output}. Use policy={fitting}."
        )
    if agent.buffer.gives not in learner.reads:
        fitting = _options("buffer", lambda cls: cls.gives in learner.reads)
        raise UsageError(
            f"buffer={config.buffer['name']} gives {agent.buffer.gives} data, but learner="
            f"{config.learner['name']} learns from {' or '.join(learner.reads)} "
            f"data. Use buffer={fitting}."
        )
    if config.env.num_envs > max(config.buffer.get("capacity", math.inf), 2**16):
        raise UsageError("Above 65,536, env.num_envs must be at most buffer.capacity.")
    learns_values = learner.output == "values"
    if config.model.get("dueling") and not learns_values:
        raise UsageError(
            f"model.dueling is for action values, which algo={config.algo} does not learn."
        )
    if config.model.get("noisy") and not (learns_values and "replay" in learner.reads):
        raise UsageError("model.noisy is for value learners with a replay, such as dqn and c51.")
    if agent.addons and agent.buffer.gives == "expert":
        raise UsageError(
            f"addon={agent.addon_names[0]} is for exploring, which algo={config.algo} never does."
        )
    if config.train.offline and agent.buffer.gives != "expert":
        raise UsageError(
            "train.offline needs buffer=expert. To learn online, set train.offline=false."
        )
    if isinstance(agent.buffer, HindsightReplay) and (agent.recurrence or learner.needs_log_prob):
        stale = "carries of model.memory" if agent.recurrence else "action probabilities"
        raise UsageError(
            f"buffer=her changes the goal, and the stored {stale} are those of the old one."
        )
    if config.env.normalize_reward and agent.buffer.gives == "mixture":
        raise UsageError(
            "env.normalize_reward does not apply to buffer=mixture, which sets its own rewards."
        )
    _warn_of_guessed_images(setup)
    munchausen = isinstance(learner, DQNLearner) and learner.munchausen is not None
    if munchausen and (cls := lacks_soft_target(type(learner))):
        raise UsageError(
            f"learner.munchausen would pass over the td_target of {cls.__name__}. "
            "Give that class a soft_td_target too."
        )
    for part in (learner, agent.policy, agent.buffer, *agent.addons):
        if isinstance(part, Checkable):
            part.check()


def check_devices(setup: Setup, devices: Sequence[Any] | None) -> None:
    """`devices` is None if they are those of another machine."""
    wanted, envs = setup.config.devices, setup.config.env.num_envs
    if devices and wanted > len(devices):
        advice = f" To try it on a CPU, set JAX_NUM_CPU_DEVICES={wanted}."
        raise UsageError(
            f"devices={wanted}, but JAX finds {len(devices)} here: {runtime.describe(devices[0])}."
            + advice * runtime.is_cpu(devices[0])
        )
    if envs % wanted:
        raise UsageError(f"env.num_envs ({envs}) must be a multiple of devices ({wanted}).")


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
        obs, key = agent.blank_transitions().obs, jax.random.key(0)
        acted = agent.act(state, obs, key, step), agent.predict(state.actor, obs)
        return acted, agent.update(state, key, step), agent.schedules(step)

    with user_code("Acting and learning"):
        jax.eval_shape(iteration, agent, state_shapes(agent), Step.at(0))


def state_shapes(agent: Agent) -> AgentState:
    with user_code("Setting up the agent"):
        shapes: AgentState = cached_shapes(_initial_state, agent)
    return shapes


def size_of(shapes: PyTree) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))


def _warn_of_guessed_images(setup: Setup) -> None:
    """Nothing but its meaning tells a table of numbers from an image that is not in bytes."""
    model, ships = setup.config.model, (setup.config.env._target_ or "").startswith("rlrun.")
    if model.get("images") != "auto" or ships:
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
    return agent.observe(state, agent.blank_transitions())


def _options(group: str, fits: Callable[[Any], bool]) -> str:
    sections = {
        name: compose_groups({group: name}, ()).values[group] for name in catalog.options(group)
    }
    return " or ".join(
        name for name, section in sections.items() if fits(part_class(group, section))
    )
