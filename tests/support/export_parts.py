"""Envs of awkward spaces, and a user's own networks, for the export."""

import flax.linen as nn
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

import rlrun
from rlrun.parts import Network

OFFSETS = spaces.MultiDiscrete([3, 5], start=[-1, 10])
SPACES = {
    "parts": (
        spaces.Dict(
            camera=spaces.Box(0, 255, (2, 38, 40), np.uint8),
            stock=spaces.Box(900, 1100, (3,), np.float64),
            inner=spaces.Tuple((spaces.Discrete(4, start=7), spaces.MultiBinary(2))),
        ),
        OFFSETS,
    ),
    "box": (
        spaces.Box(-5, 5, (3,)),
        spaces.Box(np.array([[0.1], [-300]]), np.array([[0.3], [900]]), dtype=np.float64),
    ),
    "cells": (spaces.MultiDiscrete([3, 4], start=[1, 1]), spaces.Discrete(6, start=-2)),
    "dict action": (spaces.Box(-5, 5, (3,)), spaces.Dict(move=OFFSETS, fire=spaces.MultiBinary(2))),
    "counts": (spaces.Box(0, 10**10, (3,), np.int64), spaces.Discrete(5)),
    "bytes sent": (spaces.Box(0, 2**60, (3,), np.uint64), spaces.Discrete(5)),
    "ids": (spaces.Discrete(9, start=10**10), spaces.Discrete(5, start=-(10**12))),
    "image": (spaces.Box(0, 1, (8, 8, 3)), spaces.Discrete(5)),
}


class Noise(gym.Env):
    def __init__(self, kind):
        self.observation_space, self.action_space = SPACES[kind]
        self.masked = kind == "parts"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, ends = self.np_random.normal(), self.np_random.random() < 0.1
        return self.observation_space.sample(), reward, ends, False, self.info()

    def info(self):
        mask = (self.np_random.random(8) < 0.5) | (np.arange(8) % 4 == 0)
        return {"action_mask": mask} if self.masked else {}


class Rich(nn.Module):
    @nn.compact
    def __call__(self, value, extra=None):
        x = nn.BatchNorm(use_running_average=True)(nn.Conv(4, (3, 3), padding="SAME")(value))
        x = jnp.concatenate([pool(x, (2, 2), (2, 2)) for pool in (nn.max_pool, nn.avg_pool)], -1)
        attended = nn.MultiHeadDotProductAttention(2)(x.reshape(len(x), 16, 8))
        x = attended + nn.Embed(8, 8)(x.argmax(-1).reshape(-1, 16))
        gate, x = jnp.split(x[:, ::-1].reshape(len(x), -1), 2, axis=-1)
        return nn.softplus(gate) * jnp.cumsum(x, -1)


class Squashing(nn.Module):
    def __call__(self, value, extra=None):
        x = value.reshape(len(value), -1)
        tail = jnp.sign(x) * (1 + jnp.log1p(jnp.abs(x)))
        steps = (x >= 1) * 1.0 + (x <= -1) - (x != 0) + (x > 2)
        return jnp.concatenate([jnp.where(jnp.abs(x) < 1, x, tail), jnp.arcsinh(x), steps], -1)


class Sorting(nn.Module):
    def __call__(self, value, extra=None):
        return jnp.sort(value.reshape(len(value), -1))


class Mixing(nn.Module):
    def __call__(self, value, extra=None):
        x = value.reshape(len(value), -1)
        return x + 3 * jax.lax.stop_gradient(x - x.mean(axis=0))[::-1]


@rlrun.component
class Own(Network):
    kind: str = "Rich"

    def torso(self, spaces):
        return globals()[self.kind]()
