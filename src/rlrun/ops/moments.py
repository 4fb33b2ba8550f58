"""A running mean and variance (Chan, Golub and LeVeque 1979)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Moments(NamedTuple):
    mean: Array
    variance: Array
    samples: Array

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "Moments":
        return Moments(jnp.zeros(shape), jnp.ones(shape), jnp.float32(0))

    @property
    def std(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8)

    @property
    def relative_std(self) -> Array:
        """With a floor that follows the mean, so that it holds in any units."""
        return jnp.sqrt(self.variance + (1e-6 * self.mean) ** 2 + 1e-30)

    def add(self, batch: Array, where: Array | None = None, exact: bool = False) -> "Moments":
        """With `exact`, an entry that never varies has a variance of 0, not a rounding error."""
        count = len(batch) if where is None else where.sum()
        samples = self.samples + count
        fraction = count / samples
        mean, within = batch.mean(axis=0, where=where), batch.var(axis=0, where=where)
        if exact and len(batch) > 1:
            most = batch.max(axis=0, where=where, initial=-jnp.inf)
            is_constant = most == batch.min(axis=0, where=where, initial=jnp.inf)
            mean, within = jnp.where(is_constant, most, mean), jnp.where(is_constant, 0, within)
        shift = mean - self.mean
        variance = (1 - fraction) * (self.variance + fraction * shift**2) + fraction * within
        return Moments(self.mean + fraction * shift, variance, samples)
