"""Turn-based games with known answers."""

import functools

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv


class Nim(AECEnv):
    """Take 1 to 3 stones, and the last one wins. Whoever leaves a multiple of 5 moves again."""

    metadata = {"name": "nim", "perfect_information": True}  # noqa: RUF012

    def __init__(self, stones=12, limit=None):
        self.possible_agents, self.stones, self.limit = ["ann", "bob"], stones, limit

    def observation_space(self, agent):
        return gym.spaces.Discrete(self.stones + 1)

    def action_space(self, agent):
        return gym.spaces.Discrete(3, start=1)

    def observe(self, agent):
        return self.left

    def reset(self, seed=None, options=None):
        self.agents, self.left, self.moves = self.possible_agents[:], self.stones, 0
        self.agent_selection = "ann"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {name: {"action_mask": np.ones(3, np.int8)} for name in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        assert action <= self.left
        self.left, self.moves = self.left - int(action), self.moves + 1
        self._cumulative_rewards[mover] = 0
        for name in self.agents:
            self.rewards[name] = (self.left == 0) * (1 if name == mover else -1)
            self.terminations[name], self.truncations[name] = (
                not self.left,
                self.moves == self.limit,
            )
            self.infos[name] = {"action_mask": np.int8(np.arange(3) < self.left)}
        self._accumulate_rewards()
        if self.left % 5:
            self.agent_selection = "bob" if mover == "ann" else "ann"
        return None


def after_taking(left, take):
    """The value for whoever takes them."""
    rest = left - take
    return 1 if rest == 0 else nim_value(rest) * (-1 if rest % 5 else 1)


@functools.cache
def nim_value(left):
    return max(after_taking(left, take) for take in range(1, min(left, 3) + 1))


def perfect_nim(left):
    return max(range(1, min(left, 3) + 1), key=lambda take: after_taking(left, take))


class RockPaperScissors(ParallelEnv):
    """A win by rock counts double. The equilibrium is 1/4, 1/2, 1/4."""

    metadata = {"name": "rock_paper_scissors"}  # noqa: RUF012
    possible_agents, render_mode = ("left", "right"), None

    def observation_space(self, agent):
        return gym.spaces.Discrete(1)

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {name: {} for name in self.agents}

    def step(self, actions):
        won = [[0, -1, 2], [1, 0, -1], [-2, 1, 0]][actions["left"]][actions["right"]]
        self.agents, each = [], functools.partial(dict.fromkeys, actions)
        return each(0), {"left": won, "right": -won}, each(True), each(False), each({})
