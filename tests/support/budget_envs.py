"""Envs with costs, noise and plain differences, whose true values are known."""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import rlrun


@rlrun.component
class Offers:
    """Ten offers of up to 1. With `hours` for a share s of them, the best is 10 s (1 - s / 2)."""

    max_episode_steps = 10

    @property
    def spaces(self):
        return rlrun.Spaces(rlrun.Box((2,)), rlrun.Choices.of(2))

    def reset(self, key):
        draws = jax.random.uniform(key, (2,))
        return draws, draws

    def step(self, draws, accepts, key):
        info = {"hours": jnp.float32(accepts), "rent": 1.0, "big": jnp.where(accepts, 7, jnp.nan)}
        after, _ = self.reset(key)
        return after, rlrun.Outcome(after, draws[0] * accepts, False, False, info=info)


class GymOffers(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

    def __init__(self, scale=1.0, key="hours", cost=1):
        self.scale, self.key, self.cost = scale, key, cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.draws = 10, self.np_random.random(2, np.float32)
        return self.draws, {}

    def step(self, accepts):
        reward, self.left = self.scale * self.draws[0] * accepts, self.left - 1
        self.draws = self.np_random.random(2, np.float32)
        info = {"rent": 1.0} | ({self.key: self.cost, "big": 7} if accepts else {})
        return self.draws, reward, False, self.left == 0, info


def always(obs):
    return 1


def never(obs):
    return 0


def upper_half(obs):
    """It earns 3.75, where `always` earns 5."""
    return int(obs[0] > 0.5)


@rlrun.component
class Noise:
    """A standard normal reward, which any change of the action draws anew."""

    max_episode_steps = 1

    @property
    def spaces(self):
        return rlrun.Spaces(rlrun.Box((2,)), rlrun.Continuous((-1.0,), (1.0,), (1,)))

    def reset(self, key):
        return jnp.zeros(()), jax.random.normal(key, (2,))

    def step(self, state, action, key):
        bits = jax.lax.bitcast_convert_type(action[0], jnp.uint32)
        reward = jax.random.normal(jax.random.fold_in(key, bits))
        return state, rlrun.Outcome(jnp.zeros(2), reward, True, False)
