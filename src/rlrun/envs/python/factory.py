"""How to make a Gymnasium env, in a form that can be sent to a worker."""

import copy
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from rlrun.core.errors import UsageError, unknown_name, user_code
from rlrun.system.importing import check_arguments, import_module, import_object, require_extra

Env = gym.Env[Any, Any]

EXTRA_FOR_PACKAGE = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}


@dataclasses.dataclass(frozen=True)
class EnvFactory:
    spec: EnvSpec
    kwargs: Mapping[str, Any]
    wrappers: Sequence[Callable[[Env], Env]]

    @staticmethod
    def of(
        source: str | Callable[..., Env],
        kwargs: Mapping[str, Any],
        wrappers: Sequence[str | Mapping[str, Any]],
    ) -> "EnvFactory":
        """`source` is a registered id, `module:Id`, `module:ClassName` or a callable."""
        spec = _find(source) if isinstance(source, str) else EnvSpec("JaxEnv", source)
        creator = _creator(spec)
        if isinstance(creator, type) and not issubclass(creator, gym.Env):
            raise UsageError(f"{source} must inherit from gymnasium.Env.")
        own = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}
        check_arguments(creator, (), {**spec.kwargs, **own}, "env.kwargs")
        return EnvFactory(spec, kwargs, [_wrapper(entry) for entry in wrappers])

    def rendering(self) -> "EnvFactory":
        """A factory for the same env with `render_mode="rgb_array"`."""
        kwargs = {"render_mode": "rgb_array"}
        try:
            inspect.signature(_creator(self.spec)).bind_partial(**kwargs)
        except TypeError:
            raise UsageError(
                f"{self.spec.id} takes no render_mode, so no video can be recorded."
            ) from None
        return dataclasses.replace(self, kwargs={**self.kwargs, **kwargs})

    def make(self) -> Env:
        with user_code("Making the env"):
            # A copy, since an env may change the lists that it is given.
            env = gym.make(self.spec, disable_env_checker=True, **copy.deepcopy(self.kwargs))
            for wrap in self.wrappers:
                env = wrap(env)
        return env


def _find(env_id: str) -> EnvSpec:
    module_name, _, name = env_id.rpartition(":")
    if module_name == "ale_py" or name.startswith("ALE/"):
        require_extra("atari", env_id)
        module_name = "ale_py"
    module = import_module(module_name) if module_name else None
    if name in gym.registry:
        return gym.registry[name]
    if callable(creator := getattr(module, name, None)):
        return EnvSpec(re.sub(r"[^\w.-]", "_", name), creator)
    classes = [other for other, value in vars(module or gym).items() if isinstance(value, type)]
    raise unknown_name("env id", name, [*gym.registry, *(classes if module else [])])


def _creator(spec: EnvSpec) -> Callable[..., Any]:
    if not isinstance(spec.entry_point, str):
        assert spec.entry_point is not None
        return spec.entry_point
    for package, extra in EXTRA_FOR_PACKAGE.items():
        if spec.entry_point.startswith(package):
            require_extra(extra, spec.id)
    with user_code(f"Importing {spec.entry_point}"):
        return load_env_creator(spec.entry_point)


def _wrapper(entry: str | Mapping[str, Any]) -> Callable[[Env], Env]:
    """A class's name, or a mapping of `_target_` and its arguments."""
    kwargs = {"_target_": entry} if isinstance(entry, str) else dict(entry)
    if not isinstance(target := kwargs.pop("_target_", None), str):
        raise UsageError(f"The wrapper {entry} needs a _target_ that names its class.")
    wrapper = import_object(target if re.search("[.:]", target) else f"gymnasium.wrappers:{target}")
    check_arguments(wrapper, ("env",), kwargs, f"the wrapper {target}")
    # Gymnasium's wrappers insist on tuples for shapes, and YAML has only lists.
    return functools.partial(
        wrapper, **{k: tuple(v) if isinstance(v, list) else v for k, v in kwargs.items()}
    )
