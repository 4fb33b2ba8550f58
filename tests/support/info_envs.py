"""One task in Python and in JAX, whose `info` is known in advance.

An episode has four steps. A coin, tossed at its start, decides whether the last one pays 1.
"""

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import rlrun


class Coin(gym.Env):
    observation_space = gym.spaces.Box(-100, 100, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, level=1.0):
        self.level, self.size = level, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.wins = 0, bool(self.np_random.integers(2))
        return self._obs(), {"time": 99}

    def step(self, action):
        self.time += 1
        ends = self.time == 4
        info = {"time": self.time, "level": self.level, "size": self.size, "lost": np.nan}
        info |= {"text": "7", "array": np.ones(1), "nested": {"a": 1}, "none": None}
        info |= {"early": np.array(2.5 * self.time)} if self.time <= 2 else {}
        info |= {"prize": np.int8(7), "is_success": np.True_} if ends and self.wins else {}
        return self._obs(), float(ends and self.wins), ends, False, info

    def _obs(self):
        return np.array([self.time, self.level], np.float32)


@rlrun.component
class JaxCoin:
    level: float = 1.0
    size: int = 1

    spaces = rlrun.Spaces(rlrun.Box((2,)), rlrun.Choices.of(2))
    max_episode_steps = None

    def reset(self, key):
        return (jnp.int32(0), jax.random.bernoulli(key)), jnp.array([0, self.level])

    def step(self, state, action, key):
        time, wins = state[0] + 1, state[1]
        pays = (time == 4) & wins
        info = {"time": time, "level": self.level, "size": self.size, "lost": jnp.nan}
        info |= {"array": jnp.ones(1), "early": jnp.where(time <= 2, 2.5 * time, jnp.nan)}
        info |= {"prize": jnp.where(pays, 7, jnp.nan), "is_success": pays}
        obs = jnp.array([time, self.level])
        return (time, wins), rlrun.Outcome(obs, pays * 1.0, time == 4, False, info=info)


PYTHON = "env=gym env.manager=base env.id=support.info_envs:Coin"
JAX = "env=gym env.manager=jax env._target_=support.info_envs:JaxCoin"
MANAGERS = {
    "jax": JAX,
    "wrapped jax": JAX.replace("manager=jax", "manager=base"),
    "base": PYTHON,
    "in the loop": f"{PYTHON} env.in_loop=true",
    "workers": f"{PYTHON.replace('base', 'subprocess')} env.num_workers=2 eval.num_envs=4",
}
