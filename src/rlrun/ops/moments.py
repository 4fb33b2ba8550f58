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

    def add(self, batch: Array, where: Array | None = None) -> "Moments":
        count = len(batch) if where is None else where.sum()
        samples = self.samples + count
        fraction = count / samples
        shift = batch.mean(axis=0, where=where) - self.mean
        within = batch.var(axis=0, where=where)
        variance = (1 - fraction) * (self.variance + fraction * shift**2) + fraction * within
        return Moments(self.mean + fraction * shift, variance, samples)
