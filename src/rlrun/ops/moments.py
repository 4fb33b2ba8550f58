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

    def add(self, batch: Array) -> "Moments":
        samples = self.samples + len(batch)
        fraction = len(batch) / samples
        shift = batch.mean(axis=0) - self.mean
        variance = (1 - fraction) * (self.variance + fraction * shift**2) + fraction * batch.var(
            axis=0
        )
        return Moments(self.mean + fraction * shift, variance, samples)
