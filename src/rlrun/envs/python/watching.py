"""`rlrun eval --render`: an env that shows itself as it is played."""

import time
from typing import Any

import gymnasium as gym

from rlrun.core.errors import UsageError

Env = gym.Env[Any, Any]


def show_each_step(env: Env) -> Env:
    """With `render_mode="human"` an env does that by itself."""
    if env.render_mode == "rgb_array":
        return _Window(env)
    return _Text(env) if env.render_mode == "ansi" else env


class _Window(gym.wrappers.HumanRendering[Any, Any]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self.env.reset(seed=seed, options=options)
        if self.env.render() is None:
            raise UsageError("This env renders no image, so it cannot be shown.")
        return super().reset(seed=seed, options=options)


class _Text(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        print(self.env.render())
        time.sleep(1 / (self.metadata.get("render_fps") or 30))
        return result
