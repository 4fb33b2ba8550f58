"""Envs that are slow, uneven or crash, vector envs, and simulations that call the agent."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Walk(gym.Env):
    """Steer towards 0 through noise, for episodes of random length, with one choice masked.

    `sleep` is the most seconds that a step takes, drawn apart from the seed. The process dies at
    every `dies_every`-th of its steps, and `hangs_at` one of them, once.
    """

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, box=False, sleep=0.0, dies_every=None, hangs_at=None):
        self.box, self.sleep, self.dies_every, self.hangs_at = box, sleep, dies_every, hangs_at
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(3)
        self.steps, self.clock = 0, np.random.default_rng()
        Path(f"pid-{os.getpid()}").touch()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        with open("seeds", "a") as file:
            print(seed, file=file)
        self.place, self.age, self.length = 0.0, 0, self.np_random.integers(5, 20)
        return self.show()

    def step(self, action):
        self.steps, self.age = self.steps + 1, self.age + 1
        time.sleep(self.sleep * self.clock.random() ** 4)
        if self.dies_every and self.steps % self.dies_every == 0:
            os._exit(3)
        if self.steps == self.hangs_at and not Path("has hung").exists():
            Path("has hung").touch()
            time.sleep(1000)
        self.place += (action[0] if self.box else action - 1) + self.np_random.normal()
        obs, info = self.show()
        ends = self.age == self.length
        info |= {"time": self.np_random.uniform(0, 3), "distance": abs(self.place)}
        return obs, -abs(self.place), ends and self.age % 2 == 0, ends and self.age % 2 == 1, info

    def show(self):
        mask = {} if self.box else {"action_mask": np.arange(3) != self.age % 4}
        return np.float32([self.place, self.age]), mask


def vector_walk(num_envs, mode):
    makers = [Walk] * num_envs
    return gym.vector.SyncVectorEnv(makers, autoreset_mode=gym.vector.AutoresetMode[mode])
