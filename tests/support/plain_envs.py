"""Gymnasium envs whose imports allow the compiled loop to step them."""

import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np


class Walk(gym.Env):
    """A random walk that does `what` at its step number `at`, unless the file `mended` exists."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, what="nothing", at=60):
        self.what, self.at, self.steps = what, at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = 0.0, 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps, self.age = self.steps + 1, self.age + 1
        self.place += action - 0.5 + self.np_random.normal()
        observation = np.float32([self.place])
        if self.steps == self.at and not Path("mended").exists():
            Path("reached").touch()
            if self.what == "raise":
                raise KeyError("the wheel came off")
            if self.what == "exit":
                sys.exit(3)
            if self.what == "sleep":
                time.sleep(1000)
            if self.what == "overflow":
                np.float32(1e38) * np.float32(10)
            if self.what == "reshape":
                observation = np.zeros(2, np.float32)
            while self.what == "spin":
                pass
        return observation, -abs(self.place), False, self.age == 23, {}


class Subnormal(Walk):
    """Pays 1 a step, but only where subnormal floats are not rounded to zero."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(sys.float_info.min / (self.steps + 1) > 0), *rest
