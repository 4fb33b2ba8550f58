"""The Python half of `info_envs`. It does not import JAX, so the compiled loop can step it."""

import gymnasium as gym
import numpy as np


class Coin(gym.Env):
    observation_space = gym.spaces.Box(-100, 100, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, level=1.0):
        self.level, self.size = level, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.wins = 0, bool(self.np_random.integers(2))
        return self._obs(), {"time": 99}

    def step(self, action):
        self.time += 1
        ends = self.time == 4
        info = {
            "time": self.time,
            "level": np.full((1, 1), self.level),
            "size": self.size,
            "lost": np.nan,
        }
        info |= {"text": "7", "array": np.ones(2), "nested": {"a": 1}, "none": None}
        info |= {"early": np.array(2.5 * self.time)} if self.time <= 2 else {}
        info |= {"prize": np.int8(7), "is_success": np.array([True])} if ends and self.wins else {}
        return self._obs(), float(ends and self.wins), ends, False, info

    def _obs(self):
        return np.array([self.time, self.level], np.float32)
