"""What is needed to restore Python envs on resuming: each one's episode and actions so far.

Many envs lose their state when they are copied, but replay it exactly from a seed.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.core.streams import Stream
from rlrun.envs.python.vector import Episode, Start
from rlrun.spaces.signature import Spaces

MAX_REPLAY_STEPS = 2**20
"""Beyond this many steps an episode's actions are not kept, which bounds the memory."""


class SavedActionLog(NamedTuple):
    numbers: NDArray[np.int64]
    lengths: NDArray[np.int64]
    actions: NDArray[Any]
    """`[time, env, dim]`"""


class ActionLog:
    def __init__(self, seed: int, spaces: Spaces, envs: int, saved: SavedActionLog | None) -> None:
        self.seed = seed
        blank = spaces.blank_action()
        saved = saved or SavedActionLog(
            np.zeros(envs, np.int64),
            np.zeros(envs, np.int64),
            np.zeros((0, envs, len(blank)), blank.dtype),
        )
        self.numbers, self.lengths, self.actions = saved.numbers, saved.lengths, saved.actions

    def extend(self, actions: NDArray[Any], ended: NDArray[np.bool_]) -> None:
        """Log some steps: `actions` of `[time, env, dim]`, and `ended` of `[time, env]`."""
        times = np.arange(len(ended))[:, None]
        # When each env's current episode began. Negative: before these steps.
        began = np.where(ended, times + 1, -self.lengths).max(axis=0)
        self.numbers += ended.sum(axis=0)
        self.lengths = len(ended) - began
        if (needed := min(self.lengths.max(), MAX_REPLAY_STEPS)) > len(self.actions):
            more = min(2 * needed, MAX_REPLAY_STEPS) - len(self.actions)
            self.actions = np.pad(self.actions, ((0, more), (0, 0), (0, 0)))
        places = times - began
        time, env = np.nonzero((places >= 0) & (places < MAX_REPLAY_STEPS))
        self.actions[places[time, env], env] = actions[time, env]

    def end_episodes(self, counts: NDArray[Any]) -> None:
        self.numbers += counts
        self.lengths[counts > 0] = 0

    @property
    def replayable(self) -> NDArray[np.bool_]:
        return self.lengths <= MAX_REPLAY_STEPS

    def starts(self, which: NDArray[np.bool_], step: int = 0) -> dict[int, Start]:
        """For a run that is at `step`."""
        return {
            env: Start(
                Episode(self.seed, Stream.ENV, env, int(self.numbers[env])),
                self.actions[: self.lengths[env], env],
                step=step - int(self.lengths[env]) * len(self.lengths),
                stride=len(self.lengths),
            )
            for env in np.flatnonzero(which).tolist()
        }

    def save(self) -> SavedActionLog:
        actions = self.actions[: min(self.lengths.max(), MAX_REPLAY_STEPS)]
        # Zero the actions left by earlier episodes, so that equal runs give equal files.
        current = np.arange(len(actions))[:, None] < self.lengths
        return SavedActionLog(self.numbers, self.lengths, actions * current[..., None])
