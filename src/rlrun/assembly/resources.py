"""How many CPU threads a setup can use, and whether its runs gain from `vmap`."""

import math

from rlrun.assembly.build import Setup
from rlrun.networks.network import BLOCK_EXPANSION
from rlrun.system.cache import is_own_code

SMALL_UPDATE = 1e7
"""With fewer multiplications in a gradient step's widest layer, one thread is fastest."""

TINY_UPDATE = 3e5
"""With fewer than this, a core trains runs faster under one `vmap`."""


def threads_for(setup: Setup, cores: int) -> int:
    return setup.config.threads or (1 if _multiplications(setup) < SMALL_UPDATE else cores)


def gains_from_vmap(setup: Setup) -> bool:
    """Whether `vmap` pays on a CPU. Never for a user's code: it may be large, or fail there."""
    config = setup.config
    return (
        _multiplications(setup) < TINY_UPDATE
        and not setup.agent.spaces.players  # Its matches are played one run at a time.
        and config.train.stop_return is None  # A run that has stopped would still be computed.
        and is_own_code((setup.agent, setup.env, setup.eval_env))
    )


def _multiplications(setup: Setup) -> float:
    config = setup.config
    if setup.agent.spaces.has_images:
        return math.inf
    batch = config.buffer.get("batch_size", config.iteration_steps)
    if setup.agent.recurrence and "batch_size" in config.buffer:
        batch *= setup.agent.window
    widths = [*(config.model.get("hidden") or [1]), *(config.learner.get("critic_hidden") or [])]
    expansion = BLOCK_EXPANSION if config.model.get("residual") else 1
    batch = max(batch / config.learner.get("minibatches", 1), config.env.num_envs)
    return float(batch * expansion * max(widths) ** 2)
