"""From a checked config to the objects that it describes."""

import dataclasses
import functools
import inspect
import logging
import math
from collections.abc import Mapping
from typing import Any

from rlrun.addons.normalizer import Normalizer
from rlrun.agent import Agent
from rlrun.config import addons
from rlrun.config.optimizers import build_optimizer
from rlrun.config.schema import Config, EnvConfig
from rlrun.config.validate import LABELS, check_fields, eval_env, is_optimizer, part_class, types_of
from rlrun.core.component import register, with_array_leaves
from rlrun.core.errors import UsageError, user_code
from rlrun.core.protocols import (
    Addon,
    Buffer,
    HasDiscount,
    HasGymnasiumTwin,
    JaxEnv,
    Learner,
    Model,
    Policy,
)
from rlrun.core.signature import Spaces
from rlrun.envs.jax.as_gymnasium import AsGymnasium
from rlrun.envs.jax.vector import JaxVectorEnv
from rlrun.envs.python import probe
from rlrun.envs.python.envpool import EnvPoolFactory
from rlrun.envs.python.factory import EnvFactory
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.reshaping import reshape
from rlrun.system.importing import import_object, require_extra

log = logging.getLogger(__name__)

Env = JaxVectorEnv | PythonEnv

PROTOCOLS = {"model": Model, "learner": Learner, "policy": Policy, "buffer": Buffer, "addon": Addon}

WORKERS_OVERHEAD_S, WORKER_MESSAGE_S = 600e-6, 100e-6
"""What workers add to a step of all envs: two dispatches, and a round trip to each worker."""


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

    def setup(self, config: Config) -> Setup:
        env = self.env(config.env, in_python=needs_python_loop(config))
        evaluation = self.env(eval_env(config))
        evaluation.spaces.require_fit(env.spaces, "evaluation env")
        return Setup(config, build_agent(config, env.spaces), env, evaluation)

    def env(self, config: EnvConfig, in_python: bool = False) -> Env:
        if config.extra:
            require_extra(config.extra, f"env={config.name}")
        if config.manager == "jax" and not in_python:
            return _jax_vector_env(config)
        if (key := repr(config)) not in self.built:
            self.built[key] = self.python_env(config)
        return self.built[key]

    def python_env(self, config: EnvConfig) -> PythonEnv:
        factory: EnvFactory | EnvPoolFactory
        manager: Any = "base" if config.manager == "jax" else config.manager
        if manager == "envpool":
            factory = EnvPoolFactory.of(config.id or config.name, config.kwargs, config.wrappers)
            spaces, any_thread = factory.spaces(), True
        else:
            factory = gymnasium_factory(config, prefer_gymnasium=config.manager != "jax")
            trial = functools.partial(probe.probe, factory, config.masks, config.check_bounds)
            found = probe.in_worker(trial, config.timeout) if manager == "subprocess" else trial()
            if not found.repeats:
                log.warning(
                    "The env does not repeat itself from a seed, so this run cannot be repeated or "
                    "resumed exactly. Call super().reset(seed=seed), and draw from self.np_random."
                )
            spaces, any_thread = found.spaces, found.fits_any_thread or manager == "subprocess"
            if manager == "auto":
                # Both managers give the same results, so a timing may choose between them.
                faster = workers_are_faster(found.step_s, config.num_envs, self.cores)
                manager = "subprocess" if faster or config.num_workers else "base"
        workers = config.num_workers or self.cores
        return PythonEnv(
            factory,
            _reshaped(spaces, config),
            manager,
            workers,
            config.shared_memory,
            config.timeout,
            any_thread if config.in_loop is None else config.in_loop,
        )


def workers_are_faster(step_s: float, envs: int, cores: int) -> bool:
    workers = min(envs, cores)
    saved_s = step_s * (envs - math.ceil(envs / workers))
    return saved_s > WORKERS_OVERHEAD_S + workers * WORKER_MESSAGE_S


def needs_python_loop(config: Config) -> bool:
    """A buffer in host memory cannot be reached from within the JAX loop."""
    buffer = part_class("buffer", config.buffer)
    return isinstance(buffer, Buffer) and buffer.in_host_memory


def build_agent(config: Config, spaces: Spaces) -> Agent:
    provided: dict[str, Any] = {"spaces": spaces, "rollout": config.train.rollout, "expert": None}
    # In this order, since a part can be given those before it.
    provided["model"] = _part("model", config.model, provided)
    provided["learner"] = _part("learner", config.learner, provided)
    provided["policy"] = _part("policy", config.policy, provided)
    provided["buffer"] = _part("buffer", config.buffer, provided)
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
            spaces, env.normalize_obs, env.normalize_reward, env.clip_reward, gamma
        ),
        addons=tuple(built.values()),
        addon_names=tuple(built),
        num_envs=env.num_envs,
        rollout=config.train.rollout,
        updates=config.train.updates,
        warmup=config.train.warmup,
        precision=config.precision,
    )
    return with_array_leaves(agent)


def gymnasium_factory(config: EnvConfig, prefer_gymnasium: bool = True) -> EnvFactory:
    """A JAX env with a Gymnasium id is replaced by Gymnasium's own. Any other is wrapped."""
    has_gymnasium_version = config.id and not (
        config._target_ and _takes_id(import_object(config._target_))
    )
    if config._target_ and not (has_gymnasium_version and prefer_gymnasium):
        return EnvFactory.of(functools.partial(AsGymnasium, _jax_env(config)), {}, config.wrappers)
    if config.id is None:
        raise UsageError(f"env={config.name} needs env.id, such as CartPole-v1 or my_module:MyEnv.")
    return EnvFactory.of(config.id, config.kwargs, config.wrappers)


def _jax_vector_env(config: EnvConfig) -> JaxVectorEnv:
    if config.wrappers:
        raise UsageError(
            "env.wrappers are Gymnasium's and need a Python env. Add env.manager=base."
        )
    env = _jax_env(config)
    with user_code("The env"):
        spaces = env.spaces
    return JaxVectorEnv(env, _reshaped(spaces, config))


def _jax_env(config: EnvConfig) -> JaxEnv:
    if config._target_ is None:
        raise UsageError(
            f"env.manager=jax needs an env written in JAX, and {config.id or config.name} is not. "
            "Use auto, base or subprocess, or name a JAX env's class in env._target_."
        )
    target, kwargs = import_object(config._target_), config.kwargs
    if _takes_id(target):
        if config.id is None:
            raise UsageError(f"env={config.name} needs env.id.")
        kwargs = {"id": config.id, **kwargs}
    elif config.id not in (None, target.twin if isinstance(target, HasGymnasiumTwin) else None):
        raise UsageError(
            f"env={config.name} is a JAX env, and is not {config.id}. "
            f"Use env=gym env.id={config.id}."
        )
    if isinstance(target, type) and dataclasses.is_dataclass(target):
        kwargs = check_fields(target, kwargs, "env.kwargs.")
    with user_code("Making the env"):
        env: JaxEnv = target(**kwargs)
    if not dataclasses.is_dataclass(env):
        raise UsageError(
            f"env._target_ {config._target_} must be a class made with @rlrun.component."
        )
    _require_members(env, JaxEnv, f"env._target_ {config._target_}")
    register(type(env))
    return with_array_leaves(env)


def _takes_id(target: Any) -> bool:
    return "id" in inspect.signature(target).parameters


def _reshaped(spaces: Spaces, config: EnvConfig) -> Spaces:
    return reshape(spaces, config.action_bins, config.action_factors, config.masks)


def _part(group: str, section: Mapping[str, Any], provided: Mapping[str, Any]) -> Any:
    if (cls := part_class(group, section)) is None:
        return None
    wanted = {field.name for field in dataclasses.fields(cls)} & provided.keys()
    values = {key: value for key, value in section.items() if key not in LABELS}
    for name, hint in types_of(cls).items():
        if is_optimizer(hint) and name in values:
            values[name] = build_optimizer(values[name], f"{group}.{name}", values.get("adam_eps"))
    register(cls)
    with user_code(f"Making the {group}"):
        part = cls(**values, **{name: provided[name] for name in wanted})
    _require_members(part, PROTOCOLS[group], f"{group}._target_ {section['_target_']}")
    return part


def _require_members(part: Any, protocol: type, name: str) -> None:
    members = {*vars(protocol), *inspect.get_annotations(protocol)}
    if lacking := sorted(m for m in members if not m.startswith("_") and not _has(part, m)):
        contract = f"rlrun.parts.{protocol.__name__}"
        raise UsageError(f"{name} lacks {', '.join(lacking)}. See {contract} for what it needs.")


def _has(part: Any, member: str) -> bool:
    return inspect.getattr_static(part, member, ...) is not ...  # Without running a property.
