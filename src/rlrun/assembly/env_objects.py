"""An env that is passed from Python, and the name under which a config stores it."""

import dataclasses
import logging
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from rlrun.core.errors import UsageError, user_code
from rlrun.envs.python.factory import is_env, is_env_or_wrapper
from rlrun.envs.python.vector import no_op
from rlrun.system.importing import PASSED_MODULE
from rlrun.system.isolation import Isolation, keeping_signal_handlers

log = logging.getLogger(__name__)


class PassedEnv(NamedTuple):
    factory: Any
    name: str
    is_jax: bool

    @staticmethod
    def of(env: Any, kwargs: Mapping[str, Any]) -> "PassedEnv":
        """A function is called once, with `kwargs`, to see what it makes."""
        factory = factory_of(env)
        cls = factory if isinstance(factory, type) else _class_made_by(factory, kwargs)
        module, name = (getattr(factory, key, "") for key in ("__module__", "__name__"))
        if module == "__main__" or getattr(sys.modules.get(module), name, None) is not factory:
            module, name = PASSED_MODULE, cls.__name__
        return PassedEnv(factory, f"{module}:{name}", _is_jax(cls))

    @property
    def keys(self) -> dict[str, Any]:
        """The overrides that choose it, on top of `env=gym`."""
        if self.is_jax:
            return {"env._target_": self.name, "env.manager": "jax"}
        return {"env.id": self.name}

    def warn_unless_importable(self) -> None:
        if self.name.startswith(PASSED_MODULE):
            log.warning(
                "This run's env cannot be imported later, so the command line cannot resume or "
                "evaluate it. Pass it again, as in rlrun.resume(folder, env=...) and "
                "rlrun.evaluate(folder, env=...), or define it in a module."
            )


def factory_of(env: Any) -> Any:
    if not isinstance(env, type) and _is_jax(type(env)):
        return lambda: env  # It has no state, so one object serves as any number of envs.
    if is_env(env) or not callable(env):
        raise UsageError(
            "env must be a class or a function that makes an env, as in env=lambda: MyEnv(5), "
            f"since a run needs several. It is of type {type(env).__name__}."
        )
    return env


def _is_jax(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and not is_env_or_wrapper(cls)


def _class_made_by(factory: Any, kwargs: Mapping[str, Any]) -> type:
    own = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}
    with user_code("Making the env"), Isolation(), keeping_signal_handlers():
        env = factory(**own)
        if is_env(env):
            getattr(env, "close", no_op)()
            return type(getattr(env, "unwrapped", env))
    if not _is_jax(type(env)):
        raise UsageError(f"env must make a gymnasium.Env or a JAX env, not a {type(env).__name__}.")
    return type(env)
