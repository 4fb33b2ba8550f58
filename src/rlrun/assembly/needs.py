"""Whether each part gets what it declares that it needs, and which option would give that."""

import math
from collections.abc import Callable
from typing import Any

from rlrun.agent import Agent
from rlrun.config import catalog
from rlrun.config.groups import compose_groups
from rlrun.config.schema import Config, EvalConfig
from rlrun.config.validate import part_class
from rlrun.core.errors import UsageError, refuse_unknown
from rlrun.learners.options import unsupported
from rlrun.networks.network import as_network
from rlrun.protocols import Learner, Model
from rlrun.spaces.entities import is_among
from rlrun.spaces.signature import Spaces


def check_learner(config: Config, learner: Learner, model: Model, spaces: Spaces) -> None:
    """Before anything is made of it: whether it takes the env's agents and actions."""
    algo, learns_values = config.algo, learner.output == "values" and spaces.discrete
    if spaces.agents and not takes_agents(learner, is_team=True):
        raise UsageError(
            f"algo={algo} trains one agent, and this env has a team of {len(spaces.agents)}. "
            f"Use algo={'idqn, vdn or qmix' if learns_values else 'ippo or mappo'}."
            + (" For self-play, set env.in_turns=true." if config.env.manager != "jax" else "")
        )
    if not (spaces.agents or takes_agents(learner, is_team=False)):
        raise UsageError(
            f"algo={algo} trains a team, and this env "
            f"{'is a turn-based game' if spaces.players else 'has one agent'}. "
            f"Use algo={'dqn' if learns_values else 'onppo'}."
        )
    if spaces.action_kind not in learner.actions:

        def fits(cls: Any) -> bool:
            return spaces.action_kind in cls.actions and takes_agents(cls, bool(spaces.agents))

        ways = f"use algo={', '.join(_options('algo', fits, 'learner'))}"
        if "discrete" in learner.actions and spaces.box and spaces.box.bounded:
            ways = f"set env.action_bins=5 to choose among levels, or {ways}"
        raise UsageError(
            f"algo={algo} needs {' or '.join(learner.actions)} actions, but the env's are "
            f"{spaces.action}. What would work: {ways}."
        )
    _check_critic_only(as_network(model).critic_only, spaces)
    if as_network(model).remembers and not hasattr(learner, "network_params"):
        raise UsageError(
            "model.memory needs a learner that learns on sequences, and "
            f"learner={config.learner['name']} has no network_params. See rlrun.parts.Learner."
        )


def _check_critic_only(keys: tuple[str, ...], spaces: Spaces) -> None:
    refuse_unknown("key in model.critic_only", keys, {k for x in spaces.leaves for k in x.path})
    needed = [each.rows for each in spaces.picked.values()]
    if keys and (
        any(is_among(x, keys) for x in needed) or all(is_among(x, keys) for x in spaces.leaves)
    ):
        raise UsageError(
            "model.critic_only must leave the policy an input, and any set it picks from."
        )


def takes_agents(learner: Any, is_team: bool) -> bool:
    declared = getattr(learner, "for_teams", False)
    return declared == "also" or bool(declared) == is_team


def check_parts(config: Config, agent: Agent) -> None:
    learner, buffer = agent.learner, agent.buffer
    if agent.policy.takes != learner.output:
        fitting = _options(
            "policy", lambda cls: cls.takes == learner.output and not hasattr(cls, "search")
        )
        raise UsageError(
            f"policy={config.policy['name']} acts on {agent.policy.takes}, but learner="
            f"{config.learner['name']} gives {learner.output}. Use policy={' or '.join(fitting)}."
        )
    if buffer.gives not in learner.reads:
        fitting = _options("buffer", lambda cls: cls.gives in learner.reads)
        raise UsageError(
            f"buffer={config.buffer['name']} gives {buffer.gives} data, but learner="
            f"{config.learner['name']} learns from {' or '.join(learner.reads)} "
            f"data. Use buffer={' or '.join(fitting)}."
        )
    for key, reason in unsupported(type(learner)).items():
        group, name = key.split(".")
        if getattr(config, group).get(name):
            raise UsageError(f"{key} {reason}.")
    _check_buffer(config, agent)
    _check_game(config, agent)
    for part in (learner, agent.policy, buffer, *agent.addons):
        if hasattr(part, "check"):
            part.check()


def _check_buffer(config: Config, agent: Agent) -> None:
    gives, capacity = agent.buffer.gives, config.buffer.get("capacity", math.inf)
    if agent.num_envs > max(capacity, 2**16):
        raise UsageError("Above 65,536, env.num_envs must be at most buffer.capacity.")
    replays_sequences = agent.recurrence and agent.recurrence.burn_in is not None
    if replays_sequences and agent.window * agent.num_envs > capacity:
        raise UsageError(
            f"A sequence with its burn-in takes {agent.window:,} steps of one env, so "
            f"buffer.capacity must be at least {agent.window * agent.num_envs:,}."
        )
    if agent.addons and gives == "expert":
        raise UsageError(
            f"addon={agent.addon_names[0]} is for exploring, which algo={config.algo} never does."
        )
    if config.train.offline and gives != "expert":
        raise UsageError(
            "train.offline needs buffer=expert. To learn online, set train.offline=false."
        )
    if config.limits and gives in ("expert", "mixture"):
        raise UsageError(
            f"limits need the cost of every step, and algo={config.algo} learns from an expert's "
            "data, which has none. Train it with no limits, and go on with init.from and algo=ppo."
        )
    if config.env.normalize_reward and gives == "mixture":
        raise UsageError(
            "env.normalize_reward does not apply to buffer=mixture, which sets its own rewards."
        )
    if hasattr(agent.buffer, "goal_env") and agent.learner.needs_log_prob:
        raise UsageError(
            f"buffer={config.buffer['name']} changes the goal, and the stored action probabilities "
            "are those of the old one."
        )


def _check_game(config: Config, agent: Agent) -> None:
    spaces, buffer = agent.spaces, agent.buffer
    if hasattr(agent.policy, "search"):
        is_fit = spaces.perfect_information and spaces.players in (1, 2) and len(spaces.axes) == 1
        if not (is_fit and config.env.manager == "jax" and hasattr(agent.learner, "evaluate")):
            raise UsageError(
                "Search is for algo=alphazero on a JAX game of perfect information, such as "
                "env=pgx, with at most two players and a Discrete move. Otherwise use algo=onppo."
            )
    if not spaces.players:
        if config.eval.opponents != EvalConfig.opponents:
            raise UsageError("eval.opponents needs a turn-based game. Use rlrun eval --against.")
        return
    unfit = {
        f"buffer={config.buffer['name']}": buffer.in_host_memory or hasattr(buffer, "goal_env"),
        "An expert's data": hasattr(buffer, "expert"),
        f"algo={config.algo}": agent.is_on_policy and agent.learner.window > 1,
        "env.normalize_reward": config.env.normalize_reward,
        "model.previous_reward": agent.reads_reward,
    }
    if name := next((name for name, holds in unfit.items() if holds), None):
        raise UsageError(f"{name} does not work with a turn-based game. See algo=onppo or dqn.")


def _options(group: str, fits: Callable[[Any], bool], part: str = "") -> list[str]:
    """Those of a group whose class `fits`. That of a recipe is the class of its `part`."""
    part = part or group
    sections = {n: compose_groups({group: n}, ()).values[part] for n in catalog.options(group)}
    return [name for name, section in sections.items() if fits(part_class(part, section))]
