"""Values that move from `start` to `end` as the steps go by."""

import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step


def linear(
    start: Array | float, end: float, duration: float, step: Step, since: float = 0.0
) -> Array:
    """Reach `end` at `duration` steps after step `since`, and stay there."""
    return end + (start - end) * jnp.maximum(1 - (step.as_float() - since) / duration, 0)


def exponential(start: float, end: float, duration: float, step: Step) -> Array:
    """Shrink the distance to `end` by a factor of e in every `duration` steps."""
    return end + (start - end) * jnp.exp(-step.as_float() / duration)


SCHEDULES = {"linear": linear, "exponential": exponential}
