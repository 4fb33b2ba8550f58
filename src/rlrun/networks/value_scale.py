"""Value normalisation (van Hasselt et al. 2016b): V = mean + std * the last layer.

The mean and the standard deviation are those of the recent targets, so a network learns alike in
any units of reward, while all that it gives is in the env's own. They are kept in its params. For
params without them, each function here changes nothing.

Where each agent of a team has its own return, the moments are `[agent]`, the values' last axis.
"""

from typing import Any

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

BINS_REACH, BINS_BLUR = 5.0, 0.75
"""A categorical value's bins reach so many standard deviations. A target's blur is in bins."""


def with_moments(params: PyTree, shape: tuple[int, ...] = ()) -> PyTree:
    return {**params, KEY: Moments.empty(shape)._replace(samples=jnp.zeros(shape))}


def of_agents(params: PyTree, agents: Any) -> PyTree:
    """`params`, with moments for values whose last axes belong to an array of `agents`."""
    if not _has_moments(params) or not params[KEY].mean.ndim:
        return params
    return {**params, KEY: trees.each(lambda leaf: leaf[agents], params[KEY])}


def observe(params: PyTree, targets: Array, valid: Array | None = None) -> PyTree:
    """`params`, with their moments moved towards those of the `valid` ones of `targets`."""
    if not _has_moments(params):
        return params
    update = jax.vmap(_updated, (0, -1, -1)) if params[KEY].mean.ndim else _updated
    return {**params, KEY: update(params[KEY], targets, valid)}


def _updated(moments: Moments, targets: Array, valid: Array | None) -> Moments:
    recent = moments._replace(samples=jnp.minimum(moments.samples, MEMORY))
    new = recent.add(targets.ravel(), None if valid is None else valid.ravel())
    # If the first targets are all alike, as with a reward of 1 a step, their spread is rounding
    # error, which would steer the first updates. The first value, 0, then counts as one more.
    all_alike = (moments.samples == 0) & (new.variance < (ALIKE * new.mean) ** 2)
    new = trees.select(all_alike, new.add(jnp.zeros(1)), new)
    return new if valid is None else trees.select(valid.any(), new, moments)


def std(params: PyTree) -> Array | float:
    """The unit in which errors of these params' values are measured."""
    return _moments(params).relative_std if _has_moments(params) else 1.0


def normalize(params: PyTree, values: Array) -> Array:
    return (values - _moments(params).mean) / std(params) if _has_moments(params) else values


def denormalize(params: PyTree, outputs: Array) -> Array:
    return _moments(params).mean + std(params) * outputs if _has_moments(params) else outputs


def mean_of_bins(params: PyTree, probs: Array) -> Array:
    return denormalize(params, probs @ jnp.linspace(-BINS_REACH, BINS_REACH, probs.shape[-1]))


def into_bins(params: PyTree, values: Array, bins: int) -> Array:
    """`[..., bin]`: a narrow Gaussian around each value (Farebrother et al. 2024)."""
    position = jnp.clip(normalize(params, values) / BINS_REACH + 1, 0, 2) * (bins - 1) / 2
    return jax.nn.softmax(-jnp.square((jnp.arange(bins) - position[..., None]) / BINS_BLUR) / 2)


def _has_moments(params: PyTree) -> bool:
    return isinstance(params, dict) and KEY in params


def _moments(params: PyTree) -> Moments:
    moments: Moments = jax.lax.stop_gradient(params[KEY])
    return moments
