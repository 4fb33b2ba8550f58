"""Images of `[4, 96, 96]` and an action of 18 dimensions, as a Gymnasium env.

rlrun train env=gym env.id=pixel_match:PixelMatch algo=dqn
"""

import gymnasium as gym
import numpy as np

CELL, GRID = 8, 11


class PixelMatch(gym.Env):
    """Aim at the cross, and set each group of four switches as its channel's lamp shows.

    A step pays the share of the 18 dimensions that are right, and an episode is one step. Acting at
    random earns 0.45.
    """

    def __init__(self):
        self.observation_space = gym.spaces.Box(0, 255, (4, 96, 96), np.uint8)
        self.action_space = gym.spaces.MultiDiscrete([GRID, GRID] + [2] * 16, dtype=np.uint64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(GRID, size=2)
        lamps = self.np_random.integers(2, size=4)
        self.right = np.array([row, column, *lamps.repeat(4)])
        self.image = np.zeros((4, 96, 96), np.uint8)
        self.image[lamps == 1] = 64
        self.image[:, row * CELL : (row + 1) * CELL, :] = 255
        self.image[:, :, column * CELL : (column + 1) * CELL] = 255
        return self.image, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.image, float(np.mean(action == self.right)), True, False, {}
