"""Gymnasium envs as users write them: legal or nearly so, and each odd in one way."""

import os
import random
import signal
import threading
from pathlib import Path
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Scripted(gym.Env):
    """Shows the given observations in turn, pays 1 a step, and terminates on the last."""

    def __init__(self, space, shown, action_space=None, info=None):
        self.observation_space, self.shown, self.info = space, shown, info or {}
        self.action_space = action_space or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.shown[0], self.info

    def step(self, action):
        self.age += 1
        return self.shown[self.age], 1.0, self.age == len(self.shown) - 1, False, self.info


BYTES, UNBOUNDED = spaces.Box(0, 255, (2,), np.uint8), spaces.Box(-np.inf, np.inf, (2,), np.float64)


def late(value):
    return Scripted(BYTES, [np.array([1, 2])] * 8 + [np.array([3, value])] * 2)


def ends_with(last):
    last = {"none": None, "past": 3, "text": "done"}[last]
    return Scripted(spaces.Discrete(3), [0, 1, 2, last])


def ends_with_nan():
    return Scripted(UNBOUNDED, [np.zeros(2), np.ones(2), np.full(2, np.nan)])


def offset(by, cue=1.0):
    return Scripted(UNBOUNDED, [np.array([0.1, by + cue * (n % 2)]) for n in range(9)])


def keyed(key, where="observation"):
    if where == "info":
        return Scripted(spaces.Discrete(2), [0] * 9, info={key: [1, 0]})
    space = spaces.Dict({key: spaces.MultiBinary(2), "x": spaces.Discrete(2)})
    return Scripted(space, [{key: np.int8([1, 0]), "x": 0}] * 9)


def with_mission():
    space = spaces.Dict(image=BYTES, mission=spaces.Text(9))
    return Scripted(space, [{"image": np.uint8([1, 2]), "mission": "go"}] * 9)


def tables():
    return Scripted(spaces.Box(0, 1, (2, 20)), [np.zeros((2, 20), np.float32)] * 9)


def largest_actions(dtype):
    top = np.finfo(dtype).max
    return Scripted(spaces.Discrete(1), [0] * 9, spaces.Box(-top, top, (1,), np.dtype(dtype).type))


def odd_keys():
    space = spaces.Dict([("z/y", spaces.Discrete(2, start=4)), (7, spaces.MultiBinary([2, 2]))])
    shown = [{"z/y": 4, 7: np.int8([[0, 1], [1, 0]])}] * 3 + [None]
    return Scripted(space, shown, spaces.Dict({2: spaces.Discrete(2), 1: spaces.Discrete(3)}))


def wrapped_by_hand():
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward)


def self_normalising():
    return gym.wrappers.NormalizeReward(gym.make("CartPole-v1"))


class Priced(Scripted):
    """Pays `prices[0]`, and -1 if the dict has no such key."""

    def __init__(self, prices):
        super().__init__(spaces.Discrete(1), [0] * 3)
        self.price = prices.get(0, -1)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.price, *rest


class Days(Scripted):
    def __init__(self, by_chance=False):
        super().__init__(UNBOUNDED, [])
        self.day, self.by_chance = 0, by_chance

    def reset(self, *, seed=None, options=None):
        self.day = random.random() if self.by_chance else self.day + 1
        self.shown = [np.full(2, self.day)] * 9
        return super().reset()


class Licensed(Scripted):
    holders: ClassVar[list] = []

    def __init__(self):
        super().__init__(spaces.Discrete(1), [0] * 4)
        if self.holders:
            raise OSError("the licence is in use")
        self.holders.append(None)

    def close(self):
        self.holders.pop()


class Meddling(Scripted):
    """Moves into `data`, turns on JAX's 64 bits and takes over Ctrl-C. It needs the first two."""

    def __init__(self):
        import jax

        super().__init__(spaces.Discrete(1), [0] * 4)
        os.chdir("data")
        jax.config.update("jax_enable_x64", True)
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def step(self, action):
        import jax

        assert Path("prices.txt").exists() and jax.config.jax_enable_x64
        return super().step(action)


class FromFile(Scripted):
    def __init__(self, path):
        super().__init__(spaces.Discrete(1), [0] * len(Path(path).read_text()))


class NoSeed(Scripted):
    def __init__(self):
        super().__init__(spaces.Discrete(1), [0] * 4)

    def reset(self):
        return 0, {}


class NoOptions(NoSeed):
    def reset(self, seed=None):
        return 0, {}


def _locked(lock):
    return lambda: lock and ends_with("none")


unpicklable = _locked(threading.Lock())
