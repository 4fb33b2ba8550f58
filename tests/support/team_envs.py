"""Envs of several agents."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, parallel_to_aec

import rlrun
from rlrun.tasks.cue import Cue

SHIFTS = {"early": range(2), "late": range(1, 5), "always": range(5)}
WAGES = {"early": 1, "late": 2, "always": 3}


class Relay(ParallelEnv):
    """Each agent earns its wage for answering its own cue, and a wrong action raises.

    `early` acts at the steps 0 and 1, `late` at 1 to 3 and `always` at 0 to 3. So the best returns
    are 2, 6 and 12. A time limit ends the episode.
    """

    metadata = {"render_modes": ["rgb_array"], "name": "relay"}  # noqa: RUF012
    possible_agents = tuple(SHIFTS)

    def __init__(self, masks=None, render_mode=None):
        self.masks, self.render_mode = masks, render_mode

    def observation_space(self, agent):
        own = spaces.Box(0, 1, (3,)) if agent == "early" else spaces.Discrete(3)
        if self.masks != "observation":
            return own
        return spaces.Dict(observation=own, action_mask=spaces.MultiBinary(self.size(agent)))

    def action_space(self, agent):
        return spaces.Discrete(self.size(agent))

    def size(self, agent):
        return 5 if agent == "early" else 4

    def reset(self, seed=None, options=None):
        self.random, self.time = np.random.default_rng(seed), 0
        return self.show(self.on_shift())

    def step(self, actions):
        assert list(actions) == self.agents
        assert not self.masks or all(self.mask(name)[action] for name, action in actions.items())
        rewards = {n: WAGES[n] * (action == self.cues[n]) for n, action in actions.items()}
        self.time += 1
        names = list(dict.fromkeys([*actions, *self.on_shift()]))
        observations, infos = self.show(names)
        left = {name: self.time not in SHIFTS[name] for name in names}
        return observations, rewards, left, dict.fromkeys(names, self.time == 4), infos

    def on_shift(self):
        return [name for name in self.possible_agents if self.time in SHIFTS[name]]

    def mask(self, name):
        return np.int8(np.arange(self.size(name)) != self.cues[name] + 1)

    def show(self, names):
        self.agents = self.on_shift() if self.time < 4 else []
        self.cues = {name: int(self.random.integers(3)) for name in names}
        seen = {n: np.eye(3, dtype="f")[c] if n == "early" else c for n, c in self.cues.items()}
        infos = {name: {"time": self.time} for name in names}
        for name in names:
            if self.masks == "observation":
                seen[name] = {"observation": seen[name], "action_mask": self.mask(name)}
            elif self.masks == "info":
                infos[name]["action_mask"] = self.mask(name)
        return seen, infos

    def render(self):
        return np.full((8, 8, 3), 50 * self.time, np.uint8)


class DoubleWages(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, {name: 2 * reward for name, reward in rewards.items()}, *rest


class Unchanged(gym.ActionWrapper):
    def action(self, action):
        return action


class Backwards(gym.ActionWrapper):
    def action(self, action):
        return action if np.ndim(action) else -action


class Toll(gym.Wrapper):
    """Charges for each step, forbids the last action, and says in its info what it charged."""

    toll = 1.0

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs, self.with_mask(info)

    def step(self, action):
        obs, reward, *ends, info = self.env.step(action)
        return obs, reward - self.toll, *ends, self.with_mask(info) | {"charged": info["time"]}

    def with_mask(self, info):
        return info | {"action_mask": np.arange(self.action_space.n) < self.action_space.n - 1}


def turn_based():
    return parallel_to_aec(Relay())


def answer(observations):
    return {
        name: int(np.argmax(obs) if np.ndim(obs) else obs) for name, obs in observations.items()
    }


@rlrun.component
class Alone:
    """`Cue`, as a team of one."""

    max_episode_steps = None
    spaces = rlrun.Spaces.of_team({"me": Cue("masked").spaces})

    def reset(self, key):
        state, obs = Cue("masked").reset(key)
        return state, {"me": obs}

    def step(self, state, actions, key):
        state, outcome = Cue("masked").step(state, actions["me"], key)
        return state, outcome._replace(next_obs={"me": outcome.next_obs})

    def action_mask(self, state):
        return {"me": Cue("masked").action_mask(state)}
