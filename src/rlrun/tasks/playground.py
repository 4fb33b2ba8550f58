"""Any env of MuJoCo Playground (Zakka et al. 2025)."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.types import Key, Outcome, PyTree
from rlrun.spaces.kinds import Box, Continuous
from rlrun.spaces.signature import Spaces
from rlrun.system.importing import import_module
from rlrun.tasks.options import Options, frozen


def playground_env(id: str, **kwargs: Any) -> "PlaygroundEnv":
    """Each of `kwargs` is a key of the env's config, such as `episode_length`."""
    return PlaygroundEnv(id, frozen(kwargs))


@component
class PlaygroundEnv:
    """The bare env. Playground's own wrapper repeats one start and hides the last observation."""

    id: str
    options: Options

    runs_other_code = True

    @property
    def spaces(self) -> Spaces:
        obs = jax.eval_shape(self.reset, jax.random.key(0))[1]
        size = _make(self.id, self.options)[0].action_size
        return Spaces(Box(obs.shape), Continuous((-1.0,) * size, (1.0,) * size, (size,)))

    @property
    def max_episode_steps(self) -> int:
        config = _make(self.id, self.options)[1]
        return -(-int(config.episode_length) // int(config.action_repeat))

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        # Its envs keep the key in their state, and some need it as a plain array.
        state = _make(self.id, self.options)[0].reset(jax.random.key_data(key))
        return state, _observation(state)

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        env, config = _make(self.id, self.options)

        def repeat(before: tuple[PyTree, Any], _: None) -> tuple[tuple[PyTree, Any], Any]:
            state, ended = before
            after = env.step(trees.each(jnp.asarray, state), action)  # It changes its argument.
            after = trees.each(lambda new, old: jnp.asarray(new, old.dtype), after, state)
            reward = jnp.where(ended, 0, after.reward)
            return (trees.select(ended, state, after), ended | (after.done > 0)), reward

        (state, terminated), rewards = jax.lax.scan(
            repeat, (state, jnp.bool(False)), length=config.action_repeat
        )
        obs, truncated = _observation(state), jnp.bool(False)
        return state, Outcome(obs, rewards.sum(), terminated, truncated, info=dict(state.metrics))


def _observation(state: PyTree) -> Any:
    """Of several, the one that is meant for the policy. The others are privileged."""
    if not isinstance(state.obs, Mapping):
        return state.obs
    if "state" not in state.obs:
        raise UsageError(f"This env observes {', '.join(state.obs)}. Only a state is supported.")
    return state.obs["state"]


@functools.cache
def _make(env_id: str, options: Options) -> tuple[Any, Any]:
    registry = import_module("mujoco_playground").registry
    if env_id not in registry.ALL_ENVS:
        raise unknown_name("Playground env", env_id, registry.ALL_ENVS)
    config = registry.get_default_config(env_id)
    if dict(options).get("impl", "jax") != "jax":
        raise UsageError("env.kwargs.impl must be jax: Warp's state cannot be reset env by env.")
    try:
        config.lock().update_from_flattened_dict({"impl": "jax", **dict(options)})
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"In env.kwargs: {error} Its keys: {', '.join(config)}.") from None
    # Evaluated eagerly, so that the cached env holds no tracer of the first caller's.
    with jax.ensure_compile_time_eval():
        return registry.load(env_id, config), config
