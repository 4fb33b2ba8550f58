"""`buffer.episode_steps=null`: how much room an image replay needs for episodes' last frames."""

import dataclasses
import math

import numpy as np

from rlrun.assembly.build import Setup, with_buffer_fields
from rlrun.assembly.random_play import random_steps
from rlrun.buffers.frames import LONG_EPISODE, FrameStore
from rlrun.core.streams import Stream
from rlrun.envs.python.vector import Episode

SMALL_BYTES = 2**26
"""Frames that take less than this get room for episodes of any length."""

SHORTENING = 2
"""How many times shorter than under random play episodes may become."""


def with_episode_steps(setup: Setup, shortest: dict[str, int]) -> Setup:
    """The number also goes into the config, so that a resumed run's replay has the same shape.

    `shortest` holds the shortest episode of each env that has been played.
    """
    config, agent = setup.config, setup.agent
    has_frames = agent.spaces.has_images and not agent.spaces.players
    if not has_frames or config.buffer.get("episode_steps", 0) is not None:
        return setup
    images, steps = FrameStore(agent.spaces, 0).images.values(), 1
    frame_bytes = sum(math.ceil(box.blank().nbytes / box.stack) for box in images)
    if frame_bytes * config.buffer["capacity"] > SMALL_BYTES:
        if (key := repr(config.env)) not in shortest:
            shortest[key] = _shortest_episode(setup, SHORTENING * LONG_EPISODE)
        steps = max(shortest[key] // SHORTENING, 1)
    return dataclasses.replace(
        setup,
        config=dataclasses.replace(config, buffer=config.buffer | {"episode_steps": steps}),
        agent=with_buffer_fields(agent, episode_steps=steps),
    )


def _shortest_episode(setup: Setup, steps: int) -> int:
    """Within so many steps of random play, or `steps` if none ends."""
    played = random_steps(setup, Episode(0, Stream.ENV, 0, 0), steps)
    ends = [step for step, (_, _, ended) in enumerate(played, 1) if ended]
    return int(np.diff([0, *ends]).min(initial=steps))
