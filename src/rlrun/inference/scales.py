"""The sizes of an env's observations and rewards, as a little random play shows them."""

import itertools
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Start
from rlrun.loops.evaluation import eval_episode, random_policy
from rlrun.loops.records import read_obs
from rlrun.spaces.kinds import Box

MAX_STEPS, MAX_SECONDS, MAX_NUMBERS = 1000, 2.0, 10**7


class Scales(NamedTuple):
    observations: NDArray[np.float32]
    """`[step, entry]`, for the entries of all Boxes."""
    rewards: NDArray[np.float32]
    lengths: NDArray[np.int64]
    """Of the episodes that ended."""


def measure_scales(setup: Setup) -> Scales:
    spaces, episode = setup.agent.spaces, eval_episode(setup.config.seed, 0, 0)
    boxes = [leaf for leaf in spaces.leaves if isinstance(leaf.space, Box)]
    if isinstance(setup.env, PythonEnv):
        envs = setup.env.open(1)
    else:
        envs = SyncVectorEnv(gymnasium_factory(setup.config.env, False), spaces, range(1))
    act, observations, rewards, ends = random_policy(spaces, [episode]), [], [], [0]
    with closing(envs):
        records = envs.start({0: Start(episode)})
        deadline = time.monotonic() + MAX_SECONDS
        for step in itertools.count(1):
            obs = read_obs(spaces, records)
            entries = [spaces.array(obs.value, leaf).ravel() for leaf in boxes]
            observations.append(np.concatenate([[], *entries], dtype=np.float32))
            records = envs.step(act(obs, step)[0])
            rewards.append(records["reward"][0])
            if records["terminated"][0] or records["truncated"][0]:
                ends.append(step)
            is_full = step == MAX_STEPS or step * observations[0].size > MAX_NUMBERS
            if is_full or time.monotonic() > deadline:
                break
    return Scales(np.array(observations), np.array(rewards), np.diff(ends))
