"""An env of arrays that look like images, whose episodes have a given length."""

import gymnasium as gym
import numpy as np


class Flash(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, length=1, shape=(6, 6, 1), dtype="uint8"):
        self.length = length
        self.observation_space = gym.spaces.Box(0, 255, tuple(shape), np.dtype(dtype).type)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.first = 0, self.np_random.integers(100)
        return self.show(), {}

    def step(self, action):
        self.time += 1
        return self.show(), 0.0, False, self.time == self.length, {}

    def show(self):
        space = self.observation_space
        return np.full(space.shape, self.first + self.time % 100, space.dtype)


FLASH = "env=gym env.manager=base env.id=support.flash:Flash"
