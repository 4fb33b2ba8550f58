"""Envs whose episodes are recorded and read back."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple


class Week(gym.Env):
    """Every episode lasts 168 steps."""

    observation_space, action_space = Box(0, 168, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.hour += 1
        return np.array([self.hour], np.float32), 0.0, False, self.hour == 168, {}


class Clock(Week):
    """Observes the time in seconds since 1970."""

    observation_space = Box(0, np.inf, (1,), np.float64)

    def reset(self, **arguments):
        return np.float64(1.7e9) + super().reset(**arguments)[0], {}

    def step(self, action):
        hour, *rest = super().step(action)
        return np.float64(1.7e9) + hour, *rest


class Bazaar(gym.Env):
    """Has every kind of space, masks, and keys that are easily taken for something else."""

    def __init__(self):
        one = Box(-5, 5, (1,))
        keys = ["price", "unit_price", "Price", "next_price", "=1+1", "007", 'a,"b";\tc', "é/€"]
        nested = Tuple((Discrete(3, start=-1), Dict(pos=Box(-1, 1, (2, 6), np.float64))))
        self.observation_space = Dict(
            {**dict.fromkeys(keys, one), "stall": nested, "map": Box(0, 255, (101,), np.uint8)}
        )
        self.action_space = Dict(
            prob=Box(0.1, 0.7, (2,)), mask=Discrete(3, start=2), wares=MultiDiscrete([2, 2])
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), self._info()

    def step(self, action):
        self.steps += 1
        reward, terminated = self.np_random.normal(), self.np_random.random() < 0.2
        return self.observation_space.sample(), reward, terminated, self.steps == 3, self._info()

    def _info(self):
        mask = np.ones(7, np.int8)
        mask[self.np_random.integers(7)] = 0
        return {"action_mask": mask}
