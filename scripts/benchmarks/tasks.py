"""The envs and the logs of `scripts/features`, written as a user would write them."""

import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from rlrun.tasks.maze import Maze

ROOMS = ("S..W...", ".W.W.W.", ".W...W.", "...W.WG")
"""The shortest way from S to G has 13 steps."""


class Recall(gym.Env):
    """Shows one of four cues, then 1 to 7 blank steps, and then pays 1 for naming the cue.

    A mask rules out one wrong answer, so a guess earns a third.
    """

    observation_space, action_space = spaces.Discrete(6), spaces.Discrete(4)
    BLANK, QUESTION = 4, 5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.blanks = self.np_random.integers(4), self.np_random.integers(1, 8)
        self.mask = np.arange(4) != (self.cue + self.np_random.integers(1, 4)) % 4
        return self.cue, {"action_mask": self.mask}

    def step(self, action):
        self.blanks -= 1
        was_asked, shown = self.blanks < -1, self.BLANK if self.blanks >= 0 else self.QUESTION
        reward = float(was_asked and action == self.cue)
        return shown, reward, was_asked, False, {"action_mask": self.mask}


class Dose(gym.Env):
    """One step: pick one of three drugs for a patient, and a dose from 10 to 30. The best is 1."""

    observation_space = spaces.Dict(illness=spaces.Discrete(3), weight=spaces.Box(40, 120, (1,)))
    action_space = spaces.Dict(drug=spaces.Discrete(3, start=1), dose=spaces.Box(10, 30, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        weight = self.np_random.uniform(40, 120, 1).astype(np.float32)
        self.patient = {"illness": self.np_random.integers(3), "weight": weight}
        return self.patient, {}

    def step(self, action):
        best_dose = 10 + 3 * self.patient["illness"] + self.patient["weight"][0] / 10
        closeness = np.exp(-(((action["dose"][0] - best_dose) / 5) ** 2))
        reward = float(closeness * (action["drug"] == self.patient["illness"] + 1))
        return self.patient, reward, True, False, {}


class Shift(ParallelEnv):
    """Each agent earns 1 a step for answering its own cue, so the best mean return is 4.

    The two have unequal spaces. The cook leaves after 2 steps and the waiter after 6.
    """

    possible_agents = ("cook", "waiter")

    def observation_space(self, agent):
        return spaces.Discrete(3) if agent == "cook" else spaces.Box(0, 1, (5,))

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "cook" else 5)

    def reset(self, seed=None, options=None):
        self.random, self.time = np.random.default_rng(seed), 0
        self.agents = list(self.possible_agents)
        return self.show(), {}

    def step(self, actions):
        self.time += 1
        rewards = {agent: float(actions[agent] == self.cues[agent]) for agent in self.agents}
        left = {agent: self.time == (2 if agent == "cook" else 6) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not left[agent]]
        return self.show(), rewards, left, dict.fromkeys(left, False), {}

    def show(self):
        self.cues = {"cook": self.random.integers(3), "waiter": self.random.integers(5)}
        return self.cues | {"waiter": np.eye(5, dtype=np.float32)[self.cues["waiter"]]}


def write_fragments(path: Path) -> None:
    """Random walks of up to 5 steps in `ROOMS`, from anywhere. None gets from S to G."""
    maze, random = Maze(ROOMS), np.random.default_rng(0)
    successors, floor = maze.successors(), [n for n, c in enumerate(maze.cells) if c in "S."]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "obs", "action", "reward", "terminated", "next_obs"])
        for episode in range(1000):
            cell = random.choice(floor)
            for action in random.integers(4, size=5):
                after = successors[cell, action]
                at_goal = maze.cells[after] == "G"
                writer.writerow([episode, cell, action, int(at_goal), at_goal, after])
                if at_goal:
                    break
                cell = after


def sometimes_swings_up(obs):
    """For Pendulum: a rule that pumps energy and then balances, or half of the time noise."""
    cos, sin, speed = obs
    if NOISE.random() < 0.5:
        return NOISE.uniform(-2, 2, 1)
    if cos > 0.85:
        return np.array([-10 * sin - 2 * speed])
    return np.array([2 * np.sign(speed * (15 * (1 - cos) - speed**2 / 2))])


NOISE = np.random.default_rng(0)
