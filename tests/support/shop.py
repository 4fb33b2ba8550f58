"""An env with named figures, and logs of it."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class Shop(gym.Env):
    """One step, which pays the order that it gets."""

    def __init__(self, named=True, bound=100.0, token=None, fails=False):
        figures = [("stock", Discrete(10, start=1)), ("rain", Box(0, 1)), ("price", Box(0, 10))]
        self.observation_space = Dict(figures) if named else Box(0, 10, (2,))
        self.action_space, self.token, self.fails = Box(-bound, bound), token, fails

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        price, stock = self.np_random.uniform(0, 10), self.np_random.integers(1, 11)
        self.obs = np.float32([price, stock])
        if isinstance(self.observation_space, Dict):
            self.obs = {"price": np.float32([price]), "stock": stock, "rain": np.float32([0.5])}
        return self.obs, {}

    def step(self, action):
        if self.fails:
            raise ValueError(f"{self.token} was turned down")
        named = isinstance(self.obs, dict)
        price, stock = (self.obs["price"][0], self.obs["stock"]) if named else self.obs
        info = {"price": price, "stock": stock, "token": len(self.token or "")}
        return self.obs, float(action[0]), True, False, info


def write_logs(name="logs.csv", seed=0):
    """The order is the price."""
    rng, lines = np.random.default_rng(seed), ["obs_price,obs_stock,action,reward,terminated"]
    for price in [0, 10, *rng.uniform(0, 10, 98).round(2)]:
        lines.append(f"{price},{rng.integers(1, 11)},{price},{price},1")
    Path(name).write_text("\n".join(lines) + "\n")
