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


class Counters(gym.vector.VectorEnv):
    """Sub-env `i` counts to `i + 2` in arrays that it reuses, and is then cut by a time limit.

    Each step pays 1. `claims` is an autoreset mode other than the true one.
    """

    single_observation_space = spaces.Discrete(6)
    single_action_space = spaces.Discrete(2)

    def __init__(self, num_envs, mode="NEXT_STEP", claims=None):
        self.num_envs, self.mode = num_envs, mode
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode[claims or mode]}
        self.counts, self.ends = np.zeros(num_envs, int), np.arange(num_envs) + 2

    def reset(self, *, seed=None, options=None):
        self.counts[(options or {}).get("reset_mask", ...)] = 0
        return self.counts, {}

    def step(self, actions):
        resets, info = self.counts == self.ends, {}
        assert self.mode == "NEXT_STEP" or not resets.any()
        self.counts[:] = np.where(resets, 0, self.counts + 1)
        ended = self.counts == self.ends
        if self.mode == "SAME_STEP" and ended.any():
            info = {"final_obs": self.counts.copy(), "_final_obs": ended}
            self.counts[ended] = 0
        return self.counts, 1.0 - resets, np.zeros_like(ended), ended, info


class Stages:
    """Three decisions, at the times 0, 2 and 3. They earn 1, 2 + 2 and 8, whatever is decided.

    With γ = 1/2 the first is worth 1 + 4/4 + 8/8 = 3, the second 4 + 8/2 = 8 and the third 8.
    """

    observation_space = spaces.Discrete(3)

    def __init__(self, fault=None, unit=1, box=False):
        self.fault, self.unit, self.episodes, self.log = fault, unit, 0, []
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)

    def run(self, agent, rng):
        self.episodes += 1
        agent.reward(100)  # No action has earned this.
        if self.fault == "no decision" or (self.fault == "some empty" and rng.random() < 0.5):
            return
        try:
            agent.act(0, time=0)
            agent.reward(1)
            self.second(agent)
            if self.fault == "raise" and self.episodes > 30:
                raise KeyError("the crane fell")
            if self.fault == "cut":
                agent.truncate(2, time=3)
            agent.act(2, time={"backwards": 1, "no time": None}.get(self.fault, 3 * self.unit))
            agent.reward(8)
        finally:
            self.log.append("cleaned up")

    def second(self, agent):
        agent.act(1, time=2 * self.unit)
        agent.reward(2)
        agent.reward(2)
        agent.info(scrap=1)


class Timed(gym.Env):
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {"time": 2.0}
