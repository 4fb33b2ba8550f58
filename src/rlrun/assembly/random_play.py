"""A little random play in a setup's env, to measure it."""

import time
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing
from typing import Any

from rlrun.assembly.build import Setup
from rlrun.assembly.envs import gymnasium_factory
from rlrun.core import info
from rlrun.core.streams import Stream
from rlrun.core.types import Obs
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.sync import SyncVectorEnv
from rlrun.envs.python.vector import Episode, Start, VectorEnv
from rlrun.loops.evaluation import random_policy
from rlrun.loops.records import read_obs


def random_steps(
    setup: Setup, episode: Episode, most: int, seconds: list[float] | None = None
) -> Generator[tuple[Obs, float, bool], None, None]:
    """From `episode` on: each step's observation, its reward, and whether it ends an episode."""
    with closing(open_env(setup)) as envs:
        yield from steps_of(envs, episode, random_policy(envs.spaces, [episode]), most, seconds)


def open_env(setup: Setup) -> VectorEnv:
    """One env that is stepped from Python, even if it is written in JAX."""
    if isinstance(setup.env, PythonEnv):
        return setup.env.open(1)
    return SyncVectorEnv(gymnasium_factory(setup.config.env, False), setup.agent.spaces, range(1))


def steps_of(
    envs: VectorEnv,
    episode: Episode,
    act: Callable[[Obs], Any],
    most: int,
    seconds: list[float] | None = None,
) -> Iterator[tuple[Obs, float, bool]]:
    """`seconds` gets the time that each step has taken."""
    records = envs.start({0: Start(episode)})
    for _ in range(most):
        obs = read_obs(envs.spaces, records)
        action, began = act(obs), time.perf_counter()
        records = envs.step(action)
        if seconds is not None:
            seconds.append(time.perf_counter() - began)
        yield obs, records["reward"][0], records["terminated"][0] or records["truncated"][0]


def info_keys(env: PythonEnv, wanted: Collection[str], most: int) -> set[str]:
    """Those of the numbers in `info`, from play that ends once it has met the `wanted` ones."""
    episode, found = Episode(0, Stream.ENV, 0, 0), set[str]()
    act = random_policy(env.spaces, [episode])
    with closing(env.open(1)) as envs:
        records = envs.start({0: Start(episode)})
        for _ in range(most):
            records = envs.step(act(read_obs(env.spaces, records)))
            for totals in (*envs.ended_info, *envs.episode_info()):
                found.update(info.keys_in(totals))
            if found.issuperset(wanted):
                break
    return found
