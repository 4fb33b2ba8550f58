"""An env with a mask, and wrappers of the kinds that users write around one."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Turns(gym.Env):
    """Each action in turn is forbidden, and raises."""

    action_space = spaces.Discrete(3)

    def __init__(self, way="observation", strict=True):
        self.way, self.strict, parts = way, strict, {"time": spaces.Box(0, 9, (1,))}
        if way == "observation":
            parts["action_mask"] = spaces.Box(0, 1, (3,), np.int8)
        self.observation_space = spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.show()

    def step(self, action):
        assert action != self.time % 3 or not self.strict, "a masked action"
        self.time += 1
        observation, info = self.show()
        return observation, 1.0, self.time == 9, False, info

    def show(self):
        time = {"time": np.float32([self.time])}
        mask = {"action_mask": np.int8(np.arange(3) != self.time % 3)}
        return (time | mask, {}) if self.way == "observation" else (time, mask)


def flattened(strict=True):
    return gym.wrappers.FlattenObservation(Turns(strict=strict))


def blank(env):
    def all_ones(observation):
        return {key: np.ones_like(value) for key, value in observation.items()}

    return gym.wrappers.TransformObservation(env, all_ones, None)


def halved(env):
    return gym.wrappers.TransformObservation(env, lambda o: o | {"time": o["time"] / 2}, None)


class Rotated(gym.ActionWrapper):
    def action(self, action):
        return (action + 1) % 3


class RotatedWithMask(Rotated):
    def reset(self, **options):
        return self.rotate(*self.env.reset(**options))

    def step(self, action):
        return self.rotate(*super().step(action))

    def rotate(self, *result):
        return *result[:-1], {"action_mask": np.roll(result[-1]["action_mask"], -1)}


class AsInt(gym.ActionWrapper):
    def action(self, action):
        return int(action)


class MaskMethod(gym.Wrapper):
    def action_masks(self):
        return np.arange(3) != self.unwrapped.time % 3
