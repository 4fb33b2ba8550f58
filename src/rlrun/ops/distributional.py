"""Distributions over returns."""

import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float

Atoms = Float[Array, "*batch atom"]


def project(values: Atoms, probs: Atoms, support: Float[Array, " atom"]) -> Atoms:
    """Share each value's mass between its neighbours on an even support (Bellemare et al. 2017).

    Weighing by distance, and not by a floor and a ceiling, keeps the mass of a value that lies
    exactly on an atom.
    """
    last = len(support) - 1
    position = jnp.clip((values - support[0]) / (support[-1] - support[0]) * last, 0, last)
    nearness = jnp.maximum(1 - jnp.abs(position[..., None, :] - jnp.arange(last + 1)[:, None]), 0)
    return (nearness * probs[..., None, :]).sum(axis=-1)


def quantile_loss(quantiles: Atoms, samples: Atoms, huber_delta: float) -> Float[Array, "*batch"]:
    """The quantile Huber loss at evenly spaced midpoints (Dabney et al. 2018)."""
    levels = (jnp.arange(quantiles.shape[-1]) + 0.5) / quantiles.shape[-1]
    errors = samples[..., None, :] - quantiles[..., None]
    weights = jnp.abs(levels[:, None] - (errors < 0))
    losses: Array = weights * optax.huber_loss(errors, delta=huber_delta)
    return losses.mean(axis=-1).sum(axis=-1)
