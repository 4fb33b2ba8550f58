"""From a checked config to the objects that it describes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlrun.addons.normalizer import Normalizer
from rlrun.agent import Agent
from rlrun.assembly.envs import goal_env, jax_vector_env, python_env, reshaped
from rlrun.assembly.fit import require_fit
from rlrun.assembly.recurrence import build_recurrence
from rlrun.buffers.hindsight import HindsightReplay
from rlrun.config import addons
from rlrun.config.schema import Config, EnvConfig
from rlrun.config.validate import (
    LABELS,
    builder_of,
    eval_env,
    part_class,
    require_members,
    types_of,
)
from rlrun.core.component import register, with_array_leaves
from rlrun.core.errors import UsageError, user_code, warn_once
from rlrun.data import sources
from rlrun.envs.jax.absent import NoEnv
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.envs.python.manager import PythonEnv
from rlrun.protocols import (
    Addon,
    Buffer,
    HasDiscount,
    Learner,
    Model,
    Policy,
)
from rlrun.spaces import matching
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import require_extra

Env = JaxVectorEnv | PythonEnv

PROTOCOLS = {"model": Model, "learner": Learner, "policy": Policy, "buffer": Buffer, "addon": Addon}


@dataclasses.dataclass(frozen=True)
class Setup:
    config: Config
    agent: Agent
    env: Env
    eval_env: Env


class Builder:
    """Builds setups. It probes each distinct Python env once, however many jobs share it."""

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.built: dict[str, Env] = {}
        self.data_spaces: dict[str, Spaces] = {}

    def setup(self, config: Config, learnt: Spaces | None = None) -> Setup:
        """`learnt` are the spaces of weights that the run goes on from."""
        if config.train.offline:
            spaces = self._offline_spaces(config)
            env: Env = JaxVectorEnv(NoEnv(spaces), spaces)
            evaluation = self.env(eval_env(config)) if config.eval.episodes else env
        else:
            env = self.env(config.env, in_python=needs_python_loop(config))
            evaluation = self.env(eval_env(config))
        if learnt:
            env = as_learnt(env, learnt, "The agent of init.from")
        evaluation = as_learnt(evaluation, env.spaces, "The training env", tells=not learnt)
        agent = build_agent(config, env.spaces)
        if isinstance(agent.buffer, HindsightReplay):
            buffer = dataclasses.replace(agent.buffer, goal_env=goal_env(config.env, env.spaces))
            agent = dataclasses.replace(agent, buffer=buffer)
        return Setup(config, agent, env, evaluation)

    def env(self, config: EnvConfig, in_python: bool = False) -> Env:
        if config.name == "none":
            raise UsageError(
                "env=none cannot be stepped or evaluated. It serves offline training from "
                "expert.data_path, with eval.episodes=0. Name an env, as in env=pendulum."
            )
        if config.extra:
            require_extra(config.extra, f"env={config.name}")
        if config.manager == "jax" and not in_python:
            return jax_vector_env(config)
        if (key := repr(config)) not in self.built:
            self.built[key] = python_env(config, self.cores)
        return self.built[key]

    def _offline_spaces(self, config: Config) -> Spaces:
        """The dataset's own if there is no env, or if none is needed and it declares them."""
        location, env = config.expert.data_path, eval_env(config)
        if not location or (
            env.name != "none" and (config.eval.episodes or sources.is_table(location))
        ):
            return self.env(env if config.env.name == "none" else config.env).spaces
        if (key := repr(config.expert)) not in self.data_spaces:
            self.data_spaces[key] = sources.spaces_of(location, vars(config.expert.columns))
        return reshaped(self.data_spaces[key], config.env)


def as_learnt(env: Env, learnt: Spaces, owner: str, tells: bool = True) -> Env:
    """The env, with its observations and actions in the form of an agent's spaces."""
    spaces = matching.matched(learnt, env.spaces, owner)
    for notice in matching.notices(spaces, env.spaces) if tells else ():
        warn_once(notice)
    return env if spaces == env.spaces else dataclasses.replace(env, spaces=spaces)


def needs_python_loop(config: Config) -> bool:
    """A buffer in host memory cannot be reached from within the JAX loop."""
    buffer = part_class("buffer", config.buffer)
    return isinstance(buffer, Buffer) and buffer.in_host_memory


def build_agent(config: Config, spaces: Spaces) -> Agent:
    provided: dict[str, Any] = {"spaces": spaces.seen, "rollout": config.train.rollout}
    provided |= {"env_count": config.env.num_envs, "expert": None}
    # In this order, since a part can be given those before it.
    provided["model"] = _part("model", config.model, provided)
    provided["learner"] = _part("learner", config.learner, provided)
    require_fit(config.algo, provided["learner"], spaces)
    provided["policy"] = _part("policy", config.policy, provided)
    provided["buffer"] = _part("buffer", config.buffer, provided | {"spaces": spaces})
    built = {
        each.name: _part("addon", each.values, provided) for each in addons.sections(config.addon)
    }
    built = {name: addon for name, addon in built.items() if addon is not None}
    env, learner = config.env, provided["learner"]
    gamma = learner.gamma if isinstance(learner, HasDiscount) else 0.99
    agent = Agent(
        spaces=spaces,
        policy=provided["policy"],
        buffer=provided["buffer"],
        learner=learner,
        normalizer=Normalizer(
            spaces,
            env.normalize_obs,
            env.normalize_reward,
            env.clip_reward,
            gamma,
            clip_obs=env.clip_obs,
            pools_goals=isinstance(provided["buffer"], HindsightReplay),
            keeps_taken=bool(config.init["from"] and config.init["fix_normalizer"]),
        ),
        addons=tuple(built.values()),
        addon_names=tuple(built),
        num_envs=env.num_envs,
        rollout=config.train.rollout,
        updates=config.train.updates,
        warmup=config.train.warmup,
        precision=config.precision,
        distinct_keys=config.train.distinct_keys,
        offline=config.train.offline,
        recurrence=build_recurrence(
            config, spaces.seen, provided["model"], learner, provided["buffer"]
        ),
    )
    return with_array_leaves(agent)


def _part(group: str, section: Mapping[str, Any], provided: Mapping[str, Any]) -> Any:
    if (cls := part_class(group, section)) is None:
        return None
    wanted = {field.name for field in dataclasses.fields(cls)} & provided.keys()
    values = {key: value for key, value in section.items() if key not in LABELS}
    for name, hint in types_of(cls).items():
        if name in values and (built := builder_of(hint)):
            values[name] = built.build(values[name], f"{group}.{name}", section)
    where = f"{group}._target_ {section['_target_']}"
    require_members(cls, PROTOCOLS[group], where)
    register(cls)
    with user_code(f"Making the {group}"):
        part = cls(**values, **{name: provided[name] for name in wanted})
    require_members(part, PROTOCOLS[group], where)
    return part
