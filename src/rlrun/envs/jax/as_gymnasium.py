"""A JAX env behind Gymnasium's interface, for wrappers, videos, datasets and the Python loop."""

import dataclasses
from functools import partial
from typing import Any

import jax
import numpy as np

from rlrun.core.types import Key, PyTree
from rlrun.envs.curriculum import float_fields
from rlrun.envs.jax.team import joined
from rlrun.envs.jax.vector import to_play
from rlrun.envs.python.spaces import to_gymnasium
from rlrun.envs.python.turn_based import TurnBased, outcomes_info
from rlrun.protocols import JaxEnv
from rlrun.spaces.signature import JOINT_MASK_KEY, MASK_KEY, Spaces
from rlrun.spaces.team import OUTCOMES_KEY

TO_PLAY = "rlrun_to_play"


class AsGymnasium(TurnBased):
    """With no `players`, it is an ordinary env."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, env: JaxEnv, render_mode: str | None = None) -> None:
        self.env, self.spaces, self.render_mode = env, env.spaces, render_mode
        self.players, self.perfect_information = (
            self.spaces.players,
            self.spaces.perfect_information,
        )
        self.is_team = bool(self.spaces.agents)
        self.observation_space = to_gymnasium(self.spaces.obs)
        self.action_space = to_gymnasium(self.spaces.action)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.seed, self.age = episode_seed(self.np_random), 0
        self.state, outputs = _reset(self.env, self.spaces, self.seed)
        observation, info = jax.device_get(outputs)
        self.to_play = info.pop(TO_PLAY, 0)
        return observation, info | {OUTCOMES_KEY: None} if self.spaces.agents else info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self.age += 1
        self.state, outputs = _step(self.env, self.spaces, self.state, action, self.seed, self.age)
        outcome, info = jax.device_get(outputs)
        truncated = bool(outcome.truncated) or self.age == self.env.max_episode_steps
        self.to_play, reward = info.pop(TO_PLAY, 0), float(np.mean(outcome.reward))
        info = (outcome.info or {}) | info | (outcomes_info(outcome.reward) if self.players else {})
        if outcome.agents:
            info[OUTCOMES_KEY] = jax.tree.leaves(outcome.agents)
        return outcome.next_obs, reward, bool(outcome.terminated), truncated, info

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """The JAX env's float fields count as attributes."""
        if name not in float_fields(self.env):
            return super().set_wrapper_attr(name, value, force=force)
        changed: Any = self.env
        self.env = dataclasses.replace(changed, **{name: np.array(value, np.float32)})
        return True

    def render(self) -> Any:
        """The picture from the env's own `render(state)`, if it has one."""
        if not hasattr(self.env, "render"):
            return None
        picture = self.env.render(jax.device_get(self.state))
        return None if picture is None else np.asarray(picture, np.uint8)


@partial(jax.jit, static_argnames="spaces")
def _reset(env: JaxEnv, spaces: Spaces, seed: int) -> tuple[PyTree, PyTree]:
    state, observation = joined(env, spaces).reset(episode_key(seed, 0))
    return state, (observation, _info(env, spaces, state))


@partial(jax.jit, static_argnames="spaces")
def _step(
    env: JaxEnv, spaces: Spaces, state: PyTree, action: Any, seed: int, age: int
) -> tuple[PyTree, PyTree]:
    state, outcome = joined(env, spaces).step(state, action, episode_key(seed, age))
    return state, (outcome, _info(env, spaces, state))


def episode_seed(generator: np.random.Generator) -> Any:
    return np.uint32(generator.integers(2**32))


def episode_key(seed: Any, age: Any) -> Key:
    """For the reset, whose `age` is 0, and then for each step."""
    return jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), age)


def _info(env: JaxEnv, spaces: Spaces, state: PyTree) -> dict[str, Any]:
    info = {TO_PLAY: to_play(env, state)} if spaces.players else {}
    if hasattr(env, "joint_action_mask"):
        return info | {JOINT_MASK_KEY: env.joint_action_mask(state)}
    if spaces.masked and hasattr(env, "action_mask"):
        return info | {MASK_KEY: joined(env, spaces).action_mask(state)}
    return info
