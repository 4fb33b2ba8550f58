"""An env that takes its time, as a simulator does. Workers import it, so it needs no JAX."""

import os
import time
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class Sleepy(CartPoleEnv):
    """A step sleeps `ms`, or `slow_ms` one time in ten. The process dies at `dies_at` steps."""

    def __init__(self, ms: float = 0, slow_ms: float | None = None, dies_at: int = 0) -> None:
        super().__init__()
        self.ms, self.slow_ms, self.dies_at = ms, ms if slow_ms is None else slow_ms, dies_at
        self.steps, self.clock = 0, np.random.default_rng()

    def step(self, action: Any) -> Any:
        self.steps += 1
        if self.steps == self.dies_at:
            os._exit(1)
        time.sleep((self.slow_ms if self.clock.random() < 0.1 else self.ms) / 1000)
        return super().step(action)
