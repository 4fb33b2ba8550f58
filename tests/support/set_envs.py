"""Envs that show sets and graphs, and pay 1 for the right pick."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

THING = spaces.Box(0, 1, (3,))


def worth(things):
    return things[:, 0] * things[:, 1]


class Best(gym.Env):
    """Pick the best of `least` to `size` things, which come in one of several forms."""

    def __init__(self, form="stacked", size=10, least=1, choices=None):
        self.form, self.size, self.least = form, size, least
        self.action_space = spaces.Discrete(choices or size)
        padded = {
            "things": spaces.Box(0, 1, (size, 3)),
            "things_mask": spaces.MultiBinary(size),
            "action_mask": spaces.MultiBinary(size),
        }
        row = spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(2, start=1))
        self.observation_space = {
            "stacked": spaces.Sequence(THING, stack=True),
            "tuple": spaces.Sequence(THING),
            "dicts": spaces.Dict(things=spaces.Sequence(row), secret=spaces.Box(0, 1, ())),
            "padded": spaces.Dict(padded),
        }[form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        count = self.np_random.integers(self.least, self.size + 1)
        self.things = self.np_random.random((count, 3), np.float32)
        return self.show(), {}

    def step(self, action):
        assert action < max(len(self.things), 1)
        reward = not len(self.things) or action == worth(self.things).argmax()
        return self.show(), float(reward), True, False, {}

    def show(self):
        things = self.things
        if self.form == "dicts":
            rows = tuple({"a": row[:2], "b": 1 + int(row[2] > 0.5)} for row in things)
            return {"things": rows, "secret": np.float32(len(things) / self.size)}
        if self.form == "padded":
            mask = np.int8(np.arange(self.size) < len(things))
            padded = np.pad(things, [(0, self.size - len(things)), (0, 0)], constant_values=np.nan)
            return {"things": padded, "things_mask": mask, "action_mask": mask}
        return tuple(things) if self.form == "tuple" else things


def best_of(things):
    return int(worth(np.asarray(things)).argmax())


class Neighbours(gym.Env):
    """Pick the node whose neighbours are worth the most, each times the weight of its edge."""

    def __init__(self, size=10, least=4, weighted=True):
        self.size, self.least, self.weighted = size, least, weighted
        one = spaces.Box(0, 1, (1,))
        self.observation_space = spaces.Graph(one, one if weighted else None)
        self.action_space = spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random, count = self.np_random, self.np_random.integers(self.least, self.size + 1)
        nodes = random.random((count, 1), np.float32)
        others = [(n + 1 + random.choice(count - 1, 2, False)) % count for n in range(count)]
        links = np.column_stack([np.ravel(others), np.arange(count).repeat(2)])
        weights = random.choice(np.float32([0.5, 1]) if self.weighted else [1], (2 * count, 1))
        self.worth = np.bincount(links[:, 1], (weights * nodes[links[:, 0]])[:, 0])
        self.graph = spaces.GraphInstance(nodes, weights if self.weighted else None, links)
        return self.graph, {}

    def step(self, action):
        return self.graph, float(self.worth[action] == self.worth.max()), True, False, {}


class Matching(gym.Env):
    """Put the job on the machine that is nearest to it, among the pairs that are allowed."""

    def __init__(self, jobs=4, machines=3, as_sets=True):
        self.sizes, self.as_sets = (jobs, machines), as_sets
        self.action_space = spaces.MultiDiscrete(self.sizes)
        ragged = spaces.Sequence(spaces.Box(0, 1, (1,)), stack=True)
        parts = [ragged if as_sets else spaces.Box(0, 1, (n, 1)) for n in self.sizes]
        self.observation_space = spaces.Dict(jobs=parts[0], machines=parts[1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random = self.np_random
        counts = [random.integers(2, n + 1) if self.as_sets else n for n in self.sizes]
        jobs, machines = (random.random((n, 1), np.float32) for n in counts)
        self.legal = np.zeros(self.sizes, bool)
        self.legal[: counts[0], : counts[1]] = random.random(counts) < 0.5
        self.legal[tuple(random.integers(counts))] = True
        self.obs = {"jobs": jobs, "machines": machines}
        return self.obs, {"joint_action_mask": self.legal}

    def step(self, action):
        assert self.legal[tuple(action)], "a forbidden pair"
        gap = abs(self.obs["jobs"][action[0], 0] - self.obs["machines"][action[1], 0])
        return self.obs, 1 - float(gap), True, False, {}


class Growing(gym.Env):
    """A queue that gets one more thing at each step, and pays for saying if its length is odd."""

    observation_space = spaces.Sequence(THING, stack=True)
    action_space = spaces.Discrete(2)

    def __init__(self, steps=90):
        self.steps = steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.things = np.zeros((0, 3), np.float32)
        return self.things, {}

    def step(self, action):
        reward = float(action == len(self.things) % 2)
        self.things = np.vstack([self.things, self.np_random.random(3, np.float32)])
        return self.things, reward, False, len(self.things) == self.steps, {}


class Pickers(ParallelEnv):
    """Two agents, each with a `Best` of its own."""

    metadata = {"name": "pickers"}  # noqa: RUF012
    possible_agents = ("left", "right")

    def __init__(self, size=4):
        self.envs = {name: Best(size=size) for name in self.possible_agents}

    def observation_space(self, agent):
        return self.envs[agent].observation_space

    def action_space(self, agent):
        return self.envs[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents, seeds = list(self.envs), np.random.default_rng(seed).integers(2**30, size=2)
        pairs = zip(self.envs.items(), seeds.tolist(), strict=True)
        return {name: env.reset(seed=own)[0] for (name, env), own in pairs}, {}

    def step(self, actions):
        self.agents, steps = [], [self.envs[name].step(action) for name, action in actions.items()]
        return tuple(dict(zip(actions, part, strict=True)) for part in zip(*steps, strict=True))


class Dispatch:
    """A simulation whose action has a pointer, an ordinary choice and a Box."""

    observation_space = spaces.Dict(jobs=spaces.Sequence(THING))
    action_space = spaces.Dict(
        job=spaces.Discrete(8), mode=spaces.Discrete(3), speed=spaces.Box(0, 1, (1,))
    )

    def run(self, agent, rng):
        jobs = list(rng.random((5, 3)))
        while jobs:
            agent.reward(jobs.pop(agent.act({"jobs": tuple(jobs)})["job"])[0] * len(jobs))
