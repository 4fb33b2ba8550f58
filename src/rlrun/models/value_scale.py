"""Value normalisation (van Hasselt et al. 2016b): V = mean + std * the last layer.

The mean and the standard deviation are those of the recent targets, so a network learns alike in
any units of reward, while all that it gives is in the env's own. They are kept in its params. For
params without them, each function here changes nothing.
"""

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.types import PyTree
from rlrun.ops.moments import Moments

KEY = "value_moments"

MEMORY = 50_000
"""About how many of the latest targets the moments stand for."""

ALIKE = 1e-3
"""Targets count as alike if their standard deviation is under this share of their mean."""

INITIAL_GAIN = 1e-6
"""Of the last layer, whose random first values would otherwise swamp small rewards."""


def with_moments(params: PyTree) -> PyTree:
    return {**params, KEY: Moments.empty(())}


def observe(params: PyTree, targets: Array, valid: Array | None = None) -> PyTree:
    """`params`, with their moments moved towards those of the `valid` ones of `targets`."""
    if not _has_moments(params):
        return params
    moments: Moments = params[KEY]
    recent = moments._replace(samples=jnp.minimum(moments.samples, MEMORY))
    new = recent.add(targets.ravel(), None if valid is None else valid.ravel())
    # If the first targets are all alike, as with a reward of 1 a step, their spread is rounding
    # error, which would steer the first updates. The first value, 0, then counts as one more.
    all_alike = (moments.samples == 0) & (new.variance < (ALIKE * new.mean) ** 2)
    return {**params, KEY: trees.select(all_alike, new.add(jnp.zeros(1)), new)}


def std(params: PyTree) -> Array | float:
    """The unit in which errors of these params' values are measured."""
    return _moments(params).relative_std if _has_moments(params) else 1.0


def normalize(params: PyTree, values: Array) -> Array:
    return (values - _moments(params).mean) / std(params) if _has_moments(params) else values


def denormalize(params: PyTree, outputs: Array) -> Array:
    return _moments(params).mean + std(params) * outputs if _has_moments(params) else outputs


def _has_moments(params: PyTree) -> bool:
    return isinstance(params, dict) and KEY in params


def _moments(params: PyTree) -> Moments:
    moments: Moments = jax.lax.stop_gradient(params[KEY])
    return moments
