"""A little random play in a setup's env, to measure it."""

import dataclasses
import time
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import closing, suppress
from typing import Any

import numpy as np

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
from rlrun.spaces.entities import resized, sizes_of
from rlrun.spaces.sets import TooManyRows


def random_steps(
    setup: Setup, episode: Episode, most: int, seconds: list[float] | None = None
) -> Generator[tuple[Obs, float, bool], None, None]:
    """From `episode` on: each step's observation, its reward, and whether it ends an episode."""
    with closing(open_env(setup)) as envs:
        yield from steps_of(envs, episode, random_policy(envs.spaces, [episode]), most, seconds)


def open_env(setup: Setup) -> VectorEnv:
    """One env that is stepped from Python, even if it is written in JAX."""
    if isinstance(setup.env, PythonEnv):
        return _with_spare_room(setup.env).open(1)
    return SyncVectorEnv(gymnasium_factory(setup.config.env, False), setup.agent.spaces, range(1))


def steps_of(
    envs: VectorEnv,
    episode: Episode,
    act: Callable[[Obs], Any],
    most: int,
    seconds: list[float] | None = None,
) -> Iterator[tuple[Obs, float, bool]]:
    """`seconds` gets the time that each step has taken."""
    with suppress(TooManyRows):  # Training makes room for those.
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
    episode, found, env = Episode(0, Stream.ENV, 0, 0), set[str](), _with_spare_room(env)
    act = random_policy(env.spaces, [episode])
    with closing(env.open(1)) as envs, suppress(TooManyRows):
        records = envs.start({0: Start(episode)})
        for _ in range(most):
            records = envs.step(act(read_obs(env.spaces, records)))
            for totals in (*envs.ended_info, *envs.episode_info()):
                found.update(info.keys_in(totals))
            if found.issuperset(wanted):
                break
    return found


def is_zero_sum(env: PythonEnv, steps: int = 300) -> bool:
    """Whether in random play a team's agents are paid something, and always 0 in all."""
    episode, paid = Episode(0, Stream.ENV, 0, 0), []
    with closing(_with_spare_room(env).open(1)) as envs:
        for _ in steps_of(envs, episode, random_policy(envs.spaces, [episode]), steps):
            paid.append(envs.records["agents"][0, 0].copy())
    return bool(np.abs(np.sum(paid, axis=1)).sum() < 1e-4 * np.abs(paid).sum())


def _with_spare_room(env: PythonEnv) -> PythonEnv:
    limited = {each.name for each in env.spaces.picked.values()}
    sizes = {name: 4 * size for name, size in sizes_of(env.spaces).items() if name not in limited}
    for dim in env.spaces.axes:
        sizes |= {env.spaces.picked[path].name: size for size, path in dim if path is not None}
    return dataclasses.replace(env, spaces=resized(env.spaces, sizes))
