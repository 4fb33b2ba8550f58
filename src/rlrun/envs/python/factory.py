"""How to make a Gymnasium env, in a form that can be sent to a worker."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlrun.core.errors import UsageError, unknown_name, user_code
from rlrun.envs.curriculum import Curriculum
from rlrun.envs.python import each_agent
from rlrun.envs.python.pettingzoo import ParallelAsGymnasium, PettingZooEnv, is_pettingzoo_class
from rlrun.envs.python.simulation import SimulationEnv, is_simulation
from rlrun.envs.python.sub_envs import FirstSubEnv
from rlrun.envs.python.turn_based import AECAsGymnasium
from rlrun.envs.python.watching import show_each_step
from rlrun.system import isolation
from rlrun.system.importing import (
    check_arguments,
    import_module,
    import_object,
    is_passed,
    require_extra,
)

Env = gym.Env[Any, Any]

EXTRA_FOR_PACKAGE = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    spec: EnvSpec
    kwargs: Mapping[str, Any]
    wrappers: Sequence[functools.partial[Env]]
    modules: tuple[str, ...] = ()
    """The modules that the config names."""
    curriculum: Curriculum = ()
    in_turns: bool = False
    """The agents of a parallel env move one after another, none seeing the others' moves."""

    @staticmethod
    def of(
        source: str | Callable[..., Env],
        kwargs: Mapping[str, Any],
        wrappers: Sequence[str | Mapping[str, Any]],
    ) -> "EnvFactory":
        """`source` is a registered id, `module:Id`, `module:ClassName` or a callable."""
        spec = _find(source) if isinstance(source, str) else EnvSpec("JaxEnv", source)
        creator = _creator(spec)
        if isinstance(creator, type) and not is_env_or_wrapper(creator):
            raise UsageError(
                f"{source} must inherit from gymnasium.Env, from its VectorEnv or from "
                "an env of PettingZoo's, or be a simulation with a method run(agent, rng)."
            )
        spec, kwargs = _with_vector_arguments(spec, kwargs)
        own = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}
        check_arguments(creator, (), {**spec.kwargs, **own}, "env.kwargs")
        made = [_wrapper(entry) for entry in wrappers]
        named = source.rpartition(":")[0] if isinstance(source, str) else ""
        code = (creator, *(wrapper.func for wrapper in made))
        return EnvFactory(
            spec, kwargs, made, (named, *(getattr(c, "__module__", "") for c in code))
        )

    def with_sub_envs(self, count: int) -> "EnvFactory":
        """For a `VectorEnv`, which has this many envs if it lets rlrun choose."""
        if not self.chooses_sub_envs:
            return self
        return dataclasses.replace(self, kwargs={**self.kwargs, "num_envs": count})

    @property
    def chooses_sub_envs(self) -> bool:
        return "num_envs" in self.spec.kwargs and "num_envs" not in self.kwargs

    def rendering(self, mode: str = "rgb_array") -> "EnvFactory":
        """A factory for the same env with this `render_mode`."""
        kwargs = {"render_mode": mode}
        try:
            inspect.signature(_creator(self.spec)).bind_partial(**kwargs)
        except TypeError:
            raise UsageError(
                f"{self.spec.id} takes no render_mode, so it cannot be shown or recorded."
            ) from None
        return dataclasses.replace(self, kwargs={**self.kwargs, **kwargs})

    def live(self) -> "EnvFactory":
        """A factory for the same env that shows itself at every step."""
        creator = _creator(self.spec)
        metadata = getattr(getattr(creator, "func", creator), "metadata", {})
        modes = metadata.get("render_modes") or ["human"]
        mode = next((m for m in ("human", "rgb_array", "ansi") if m in modes), modes[0])
        if mode == "rgb_array":
            require_extra("video", "--render")
        shown = self.rendering(mode)
        return dataclasses.replace(
            shown, wrappers=[*shown.wrappers, functools.partial(show_each_step)]
        )

    def make(self) -> Env:
        """Call it, and the env's methods, within an `Isolation` of its `modules`."""
        with user_code("Making the env"), isolation.keeping_signal_handlers():
            # A copy, since an env may change the lists that it is given.
            inner = list(itertools.takewhile(_may_be_pettingzoos, self.wrappers))
            env = gym.make(
                _for_any_env(self.spec, inner, self.in_turns),
                disable_env_checker=True,
                **copy.deepcopy(self.kwargs),
            )
            outer = self.wrappers[len(inner) if isinstance(env.unwrapped, PettingZooEnv) else 0 :]
            if getattr(env.unwrapped, "is_team", False):
                env = each_agent.wrapped(env, outer)
            else:
                env = each_agent.within(env, outer)
            follow_curriculum(env, self.curriculum, None)
        for layer in layers_of(env):
            _check_signatures(layer)
        return env


def follow_curriculum(env: Env, curriculum: Curriculum, step: int | None) -> None:
    """Set each attribute on the outermost of the env and its wrappers that has it."""
    for schedule in curriculum:
        name, value = schedule.name, schedule.at(step)
        now = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
        if schedule.has_integers and isinstance(now, int | np.integer):
            value = round(value)
        if not env.set_wrapper_attr(name, value, force=False):
            numbers = (
                key
                for layer in (*layers_of(env), *agents_layers(env))
                for key in dir(layer)
                if isinstance(inspect.getattr_static(layer, key, None), int | float | np.number)
            )
            public = {key for key in numbers if not key.startswith("_")}
            raise unknown_name("attribute in env.schedule", name, public)


def layers_of(env: Env) -> list[Env]:
    """Its wrappers from the outermost, and then the env itself."""
    return [env, *layers_of(env.env)] if isinstance(env, gym.Wrapper) else [env]


def agents_layers(env: Env) -> list[Env]:
    """The wrappers that the agents of a team have to themselves."""
    teams = [layer for layer in layers_of(env) if isinstance(layer, each_agent.EachAgent)]
    return [
        layer for team in teams for agent in team.agents.values() for layer in layers_of(agent)[:-1]
    ]


def is_env_or_wrapper(thing: Any) -> bool:
    if not isinstance(thing, type):
        return False
    is_gymnasiums = issubclass(thing, gym.Env | gym.vector.VectorEnv)
    return is_gymnasiums or is_pettingzoo_class(thing) or is_simulation(thing)


def is_registered(name: str) -> bool:
    return name in gym.registry


def _check_signatures(env: Env) -> None:
    for method, args, kwargs, right in (
        (env.reset, (), {"seed": 0, "options": None}, "reset(self, *, seed=None, options=None)"),
        (env.step, (0,), {}, "step(self, action)"),
    ):
        try:
            inspect.signature(method).bind(*args, **kwargs)
        except TypeError:
            raise UsageError(f"{type(env).__name__} must define {right}.") from None
        except ValueError:  # A compiled method may not tell its signature.
            continue


def is_env(thing: Any) -> bool:
    return is_env_or_wrapper(type(thing))


def _find(env_id: str) -> EnvSpec:
    module_name, _, name = env_id.rpartition(":")
    if is_passed(env_id):
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), import_object(env_id))
    # Atari's older ids, such as PongNoFrameskip-v4, have no namespace.
    is_older_atari = not (module_name or name in gym.registry) and re.search(r"-v[04]$", name)
    if (
        module_name == "ale_py"
        or name.startswith("ALE/")
        or (is_older_atari and find_spec("ale_py"))
    ):
        require_extra("atari", env_id)
        module_name = "ale_py"
    module = import_module(module_name) if module_name else None
    if name in gym.registry:
        spec = gym.registry[name]
        entry_point: Any = spec.entry_point or spec.vector_entry_point
        return dataclasses.replace(spec, entry_point=entry_point)
    if hasattr(module, "__path__") and name.isidentifier() and find_spec(f"{module_name}.{name}"):
        import_module(f"{module_name}.{name}")  # As in mpe2:simple_spread_v4.
    creator = getattr(module, name, None)
    if callable(creator := getattr(creator, "parallel_env", creator)):
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), creator)
    classes = [other for other, value in vars(module or gym).items() if isinstance(value, type)]
    raise unknown_name("env id", name, [*gym.registry, *(classes if module else [])])


def _may_be_pettingzoos(wrapper: functools.partial[Env]) -> bool:
    is_gymnasiums = isinstance(wrapper.func, type) and issubclass(wrapper.func, gym.Env)
    return not is_gymnasiums and wrapper.func is not show_each_step


def _for_any_env(
    spec: EnvSpec, wrappers: Sequence[Callable[[Any], Any]], in_turns: bool
) -> EnvSpec:
    """Only what a function makes shows what kind of env it is."""
    creator = _creator(spec) if spec.entry_point == spec.vector_entry_point else spec.entry_point
    if not callable(creator) or (isinstance(creator, type) and issubclass(creator, gym.Env)):
        return spec
    return dataclasses.replace(
        spec, entry_point=functools.partial(_make_any, creator, wrappers, in_turns)
    )


def _make_any(
    creator: Callable[..., Any], wrappers: Sequence[Any], in_turns: bool, /, **kwargs: Any
) -> Any:
    env = creator(**kwargs)
    if is_pettingzoo_class(type(env)):
        for wrap in wrappers:
            env = wrap(env)
        if isinstance(env, import_module("pettingzoo").AECEnv):
            return AECAsGymnasium(env)
        if in_turns:
            return AECAsGymnasium(import_module("pettingzoo.utils").parallel_to_aec(env))
        return ParallelAsGymnasium(env)
    if isinstance(env, gym.vector.VectorEnv):
        return FirstSubEnv(env)
    return SimulationEnv(env) if is_simulation(type(env)) else env


def _with_vector_arguments(
    spec: EnvSpec, kwargs: Mapping[str, Any]
) -> tuple[EnvSpec, Mapping[str, Any]]:
    """What takes `num_envs` makes a `VectorEnv`: of one env for a start, with its own limit."""
    creator = _creator(spec)
    with contextlib.suppress(ValueError):  # A compiled function may not tell its signature.
        parameters = inspect.signature(creator).parameters
        is_single = isinstance(creator, type) and not issubclass(creator, gym.vector.VectorEnv)
        if "num_envs" in parameters and not is_single:
            limit = {k: v for k, v in kwargs.items() if k == "max_episode_steps" in parameters}
            spec = dataclasses.replace(spec, kwargs={**spec.kwargs, **limit, "num_envs": 1})
            kwargs = {key: value for key, value in kwargs.items() if key not in limit}
    return spec, kwargs


def _creator(spec: EnvSpec) -> Callable[..., Any]:
    if not isinstance(spec.entry_point, str):
        assert spec.entry_point is not None
        return spec.entry_point
    for package, extra in EXTRA_FOR_PACKAGE.items():
        if spec.entry_point.startswith(package):
            require_extra(extra, spec.id)
    module = spec.entry_point.partition(":")[0]
    with user_code(f"Importing {spec.entry_point}"), isolation.importing(module):
        return load_env_creator(spec.entry_point)


def _wrapper(entry: str | Mapping[str, Any]) -> functools.partial[Env]:
    """A class's name, or a mapping of `_target_` and its arguments."""
    kwargs = {"_target_": entry} if isinstance(entry, str) else dict(entry)
    if not isinstance(target := kwargs.pop("_target_", None), str):
        raise UsageError(f"The wrapper {entry} needs a _target_ that names its class.")
    wrapper = import_object(target if re.search("[.:]", target) else f"gymnasium.wrappers:{target}")
    check_arguments(wrapper, ("env",), kwargs, f"the wrapper {target}")
    parameters = inspect.signature(wrapper).parameters
    return functools.partial(
        wrapper, **{name: _as_wanted(value, parameters.get(name)) for name, value in kwargs.items()}
    )


def _as_wanted(value: Any, parameter: inspect.Parameter | None) -> Any:
    """YAML has only lists. Wrappers insist on arrays where they say so, and else on tuples."""
    if not isinstance(value, list):
        return value
    hint = str(parameter and parameter.annotation).lower()
    if "ndarray" in hint and not re.search(
        r"^(typing\.)?(tuple|list|sequence)|\| (tuple|list)", hint
    ):
        with contextlib.suppress(ValueError, TypeError):
            return np.array(value, np.float32)
    return tuple(value)
