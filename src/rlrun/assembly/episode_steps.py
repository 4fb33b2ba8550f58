"""`buffer.episode_steps=null`: how much room an image replay needs for episodes' last frames."""

import dataclasses
import math
from contextlib import closing
from typing import Any

from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.buffers.frames import LONG_EPISODE, FrameStore
from rlrun.core.streams import Stream
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode, Start
from rlrun.loops.evaluation import random_policy
from rlrun.loops.records import read_obs

SMALL_BYTES = 2**26
"""Frames that take less than this get room for episodes of any length."""

SHORTENING = 2
"""How many times shorter than under random play episodes may become."""


def with_episode_steps(setup: Setup, shortest: dict[str, int]) -> Setup:
    """The number also goes into the config, so that a resumed run's replay has the same shape.

    `shortest` holds the shortest episode of each env that has been played.
    """
    config, agent = setup.config, setup.agent
    if not agent.spaces.has_images or config.buffer.get("episode_steps", 0) is not None:
        return setup
    images, steps = FrameStore(agent.spaces, 0).images.values(), 1
    frame_bytes = sum(math.ceil(box.blank().nbytes / box.stack) for box in images)
    if frame_bytes * config.buffer["capacity"] > SMALL_BYTES:
        if (key := repr(config.env)) not in shortest:
            shortest[key] = _shortest_episode(setup, SHORTENING * LONG_EPISODE)
        steps = max(shortest[key] // SHORTENING, 1)
    buffer: Any = agent.buffer
    return dataclasses.replace(
        setup,
        config=dataclasses.replace(config, buffer=config.buffer | {"episode_steps": steps}),
        agent=dataclasses.replace(agent, buffer=dataclasses.replace(buffer, episode_steps=steps)),
    )


def _shortest_episode(setup: Setup, steps: int) -> int:
    """Within so many steps of random play, or `steps` if none ends."""
    spaces, episode = setup.agent.spaces, Episode(0, Stream.ENV, 0, 0)
    if isinstance(setup.env, PythonEnv):
        envs = setup.env.open(1)
    else:
        envs = SyncVectorEnv(gymnasium_factory(setup.config.env, False), spaces, range(1))
    act, shortest, began = random_policy(spaces, [episode]), steps, 0
    with closing(envs):
        records = envs.start({0: Start(episode)})
        for step in range(1, steps):
            records = envs.step(act(read_obs(spaces, records), step)[0])
            if records["terminated"][0] or records["truncated"][0]:
                shortest, began = min(shortest, step - began), step
    return shortest
