"""A probe in any units, and functions to use as policies."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import rlrun
from rlrun import Box, Choices, Continuous, Outcome, Spaces


@rlrun.component
class TwoSteps:
    """Shows its age and a sign, twice. Following the sign pays 3, and anything else 1."""

    obs_unit: float = 1.0
    reward_unit: float = 1.0
    continuous: bool = False
    max_episode_steps = None

    @property
    def spaces(self):
        action = Continuous((-1.0,), (1.0,), (1,)) if self.continuous else Choices.of(2)
        return Spaces(Box((2,)), action)

    def reset(self, key, age=0.0):
        state = jnp.array([age, jax.random.bernoulli(key)], float)
        return state, self.obs_unit * (state + 5)

    def step(self, state, action, key):
        choice = (action[0] + 1) / 2 if self.continuous else action
        reward = self.reward_unit * (3 - 2 * jnp.abs(choice - state[1]))
        after, obs = self.reset(key, state[0] + 1)
        return after, Outcome(obs, reward, state[0] == 1, False)


class Shop(gym.Env):
    """Shows a demand of 0, 100 or 200, and pays 1,000 for meeting it. A fourth choice is masked."""

    observation_space = gym.spaces.Box(0, 200, (1,), np.float64)
    action_space = gym.spaces.Discrete(4, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.demand = 100.0 * self.np_random.integers(3, size=1)
        return self.demand, {"action_mask": [1, 1, 1, 0]}

    def step(self, action):
        assert action in (1, 2, 3)
        return self.demand, 1000.0 * (100 * (action - 1) == self.demand[0]), True, False, {}


class Fragile(Shop):
    """Raises on any action but the first."""

    def step(self, action):
        if action != 1 and Fragile.is_armed:
            raise ValueError("too rough")
        return super().step(action)

    def close(self):
        Fragile.is_armed = False

    is_armed = False


def meet_demand(obs):
    assert obs.dtype == np.float64
    obs /= 100  # Which must not reach the env.
    return np.round(obs[0]) + 1


def last_legal(obs, mask):
    assert mask == [1, 1, 1, 0]
    return 1 + np.flatnonzero(mask)[-1]


def with_a_setting(obs, level=2):
    return level


def outside(obs):
    return 0


def between(obs):
    return 1.5


def broken(obs):
    raise KeyError("stock")


def needs_three(obs, mask, more):
    return 1
