"""Scoring and timing in the same way for rlrun, a peer and a rule."""

import os
import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.problems import make

BEGAN = "BENCHMARK_BEGAN"
"""The environment variable that holds the time at which a command was started."""


def seconds() -> float:
    return time.time() - float(os.environ[BEGAN])


def log_seconds(run) -> None:
    """A callback of rlrun's."""
    run.log(seconds=seconds())


def mean_return(problem: str, act: Callable, seeds: Sequence[int]) -> float:
    """Of one episode for each seed, all at once. `act` takes a batch of observations."""
    envs, total = [make(problem) for _ in seeds], 0.0
    shown = {env: env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)}
    while shown:
        for env, action in zip(list(shown), act(np.array(list(shown.values()))), strict=True):
            shown[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del shown[env]
    return total / len(seeds)
