"""How much of a CPU a setup can use."""

import math

from rlrun.config.build import Setup
from rlrun.system.trace_cache import is_own_code

SMALL_UPDATE = 1e7
"""Multiplications in a batch's widest layer below which more threads cost more than they gain."""

TINY_UPDATE = 3e5
"""The same in one gradient step, below which a core is faster with runs under one `vmap`."""


def threads_for(setup: Setup, cores: int) -> int:
    return setup.config.threads or (1 if _multiplications(setup) < SMALL_UPDATE else cores)


def gains_from_vmap(setup: Setup) -> bool:
    """On a CPU. A user's code is of unknown size, and may not be fit for `vmap`."""
    config = setup.config
    in_one_step = _multiplications(setup) / config.learner.get("minibatches", 1)
    return (
        bool(in_one_step < TINY_UPDATE)
        and config.train.stop_return is None  # A run that has stopped would still be computed.
        and is_own_code((setup.agent, setup.env, setup.eval_env))
    )


def _multiplications(setup: Setup) -> float:
    config = setup.config
    if setup.agent.spaces.has_images:
        return math.inf
    batch = max(config.buffer.get("batch_size", config.iteration_steps), config.env.num_envs)
    return float(batch * max(config.model.get("hidden") or [1]) ** 2)
