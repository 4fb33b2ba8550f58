"""Any env of gymnax, the MinAtar games among them."""

import colorsys
import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from rlrun.core.component import component
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Key, Outcome, PyTree
from rlrun.spaces.kinds import Box, Choices, Continuous
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module
from rlrun.tasks.options import Options, frozen


def gymnax_env(id: str, **kwargs: Any) -> "GymnaxEnv":
    """Each of `kwargs` is a field of the env's params, or else an argument of its class."""
    return GymnaxEnv(id, frozen(kwargs))


@component
class GymnaxEnv:
    id: str
    options: Options

    max_episode_steps = None  # gymnax keeps its own time limit.
    runs_other_code = True  # So its traces are not cached.

    @property
    def spaces(self) -> Spaces:
        env, params = _make(self.id, self.options)
        # From a reset, because some of gymnax's envs declare a shape that they do not return.
        obs = jax.eval_shape(self.reset, jax.random.key(0))[1]
        if not hasattr(obs, "shape"):
            raise UsageError(
                f"{self.id} observes a {type(obs).__name__}; only arrays are supported."
            )
        space = env.action_space(params)
        if hasattr(space, "n"):
            return Spaces(Box(obs.shape), Choices.of(int(space.n)))
        shape = tuple(np.empty(space.shape).shape)
        low, high = (
            tuple(np.broadcast_to(b, shape).ravel().tolist()) for b in (space.low, space.high)
        )
        return Spaces(Box(obs.shape), Continuous(low, high, shape))

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        env, params = _make(self.id, self.options)
        obs, state = env.reset_env(key, params)
        return state, obs

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        # Not gymnax's `step`, which resets by itself and would hide the last observation.
        env, params = _make(self.id, self.options)
        obs, state, reward, terminated, _ = env.step_env(key, state, action, params)
        return state, Outcome(obs, reward, terminated, env.is_truncated(state, params))

    def render(self, state: PyTree) -> NDArray[Any] | None:
        """A colour for each channel of a grid, as in MinAtar."""
        env, params = _make(self.id, self.options)
        grid = np.atleast_3d(env.observe(jax.random.key(0), state, None, params))
        if not Box(grid.shape).is_image:
            return None
        channels = grid.shape[-1]
        palette = [colorsys.hsv_to_rgb(channel / channels, 0.6, 1) for channel in range(channels)]
        topmost = ((grid != 0) * np.arange(1, channels + 1)).max(axis=-1)
        return np.asarray(255 * np.array([(0, 0, 0), *palette])[topmost])


@functools.cache
def _make(env_id: str, options: Options) -> tuple[Any, Any]:
    gymnax = import_module("gymnax")
    module_name, _, env_id = env_id.rpartition(":")
    if module_name:
        import_module(module_name)  # It registers the env.
    if env_id not in gymnax.registered_envs:
        raise unknown_name("gymnax env", env_id, gymnax.registered_envs)
    # Evaluated eagerly, so that the cached env holds no tracer of the first caller's.
    with jax.ensure_compile_time_eval():
        fields = {field.name for field in dataclasses.fields(gymnax.make(env_id)[1])}
        try:
            env, params = gymnax.make(env_id, **{k: v for k, v in options if k not in fields})
        except TypeError as error:
            raise UsageError(f"In env.kwargs: {error}. Its params: {sorted(fields)}.") from None
    return env, params.replace(**{k: v for k, v in options if k in fields})
