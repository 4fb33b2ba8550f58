"""Which `env.manager` suits a Python env, and how many workers."""

import math

from rlrun.config.schema import EnvConfig
from rlrun.envs.python.probe import ProbeResult

WORKERS_OVERHEAD_S, WORKER_MESSAGE_S = 600e-6, 100e-6
"""What workers add to a step of all envs: two dispatches, and a round trip to each worker."""

SLOW_STEP_S, WAITING_S = 5e-3, 0.5e-3
"""From these on, a step's time or the part of it that is spent off a core is worth a process."""

MOST_WORKERS = 64
"""On one machine, unless it has more cores or the user asks for more."""


def why_workers(found: ProbeResult, config: EnvConfig, cores: int, crashes: bool) -> str:
    """Empty if this process steps the envs faster."""
    if crashes:
        return "its code can end its process"
    if found.step_s - found.computing_s >= WAITING_S:
        return "a step mostly waits, so many envs can share a core"
    if is_slow(found) or workers_are_faster(found.step_s, config.num_envs, cores):
        return "a step costs more than a message to a worker"
    return ""


def workers(found: ProbeResult, config: EnvConfig, cores: int, crashes: bool) -> int:
    """The most that it gets."""
    if config.num_workers:
        return config.num_workers
    if config.manager == "ray":
        return max(config.num_envs, cores)
    return max(MOST_WORKERS, cores) if crashes or is_slow(found) else cores


def is_slow(found: ProbeResult) -> bool:
    """Such an env gets a worker to itself, so that it holds up and takes down no other."""
    return found.step_s >= SLOW_STEP_S or found.step_s - found.computing_s >= WAITING_S


def workers_are_faster(step_s: float, envs: int, cores: int) -> bool:
    workers = min(envs, cores)
    saved_s = step_s * (envs - math.ceil(envs / workers))
    return saved_s > WORKERS_OVERHEAD_S + workers * WORKER_MESSAGE_S
