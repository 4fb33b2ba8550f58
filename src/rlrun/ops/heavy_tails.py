"""A symlog (Hafner et al. 2023) in each entry's own unit, for those that span orders of magnitude.

The unit is the entry's typical size: the geometric mean of its absolute values other than 0.
"""

import math

import jax.numpy as jnp
from jax import Array

from rlrun.ops.moments import Moments

LINEAR_BELOW = 0.25
"""The share of the typical size below which the symlog is nearly linear."""

PLAIN_UP_TO, LOGARITHMIC_FROM = 3.0, 6.0
"""Standard deviations over the typical size. A normal distribution has 1.9 at most."""


def sizes(batch: Array) -> Array:
    """`[batch, 2, ...]`, whose running `Moments` the functions below take."""
    return jnp.stack([jnp.log(jnp.where(batch == 0, 1, jnp.abs(batch))), batch != 0], axis=1)


def symlog(values: Array, sizes: Moments) -> Array:
    unit = LINEAR_BELOW * jnp.exp(_log_typical(sizes))
    # The logarithms are apart, since the ratio may pass the largest float.
    return jnp.sign(values) * (jnp.log(jnp.abs(values) + unit) - jnp.log(unit))


def share(values: Moments, sizes: Moments) -> Array:
    """How far to read each entry by its symlog, from 0 to 1. It has no jump as the moments move."""
    log_ratio = jnp.log(jnp.maximum(values.variance, 1e-37)) / 2 - _log_typical(sizes)
    low, high = math.log(PLAIN_UP_TO), math.log(LOGARITHMIC_FROM)
    return jnp.clip((log_ratio - low) / (high - low), 0, 1)


def _log_typical(sizes: Moments) -> Array:
    return sizes.mean[0] / jnp.where(sizes.mean[1] > 0, sizes.mean[1], 1)
