"""Batch renormalisation (Ioffe 2017), with the constants of CrossQ (Bhatt et al. 2024)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

STATS = "batch_stats"
MOMENTUM, EPSILON = 0.99, 1e-3
MAX_SCALE, MAX_SHIFT = 3.0, 5.0

WARMUP_UPDATES = 100_000
"""Until then the running statistics lag too much to train by, and it is a plain batch norm."""


class BatchRenorm(nn.Module):
    """Normalises `[batch, features]`: by the batch in training, and else by running statistics."""

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        width = inputs.shape[-1]
        mean = self.variable(STATS, "mean", jnp.zeros, width)
        variance = self.variable(STATS, "variance", jnp.ones, width)
        updates = self.variable(STATS, "updates", jnp.zeros, (), jnp.int32)
        gain = self.param("scale", nn.initializers.ones, width)
        bias = self.param("bias", nn.initializers.zeros, width)
        inverse_std = jax.lax.rsqrt(variance.value + EPSILON)
        if self.is_initializing() or not self.is_mutable_collection(STATS):
            return (inputs - mean.value) * (inverse_std * gain) + bias

        batch_mean, batch_variance = inputs.mean(axis=0), inputs.var(axis=0)
        batch_std = jnp.sqrt(batch_variance + EPSILON)
        # The values are those of the running statistics, and the gradients those of the batch's.
        is_warm = updates.value >= WARMUP_UPDATES
        scale = jnp.clip(batch_std * inverse_std, 1 / MAX_SCALE, MAX_SCALE)
        shift = jnp.clip((batch_mean - mean.value) * inverse_std, -MAX_SHIFT, MAX_SHIFT)
        scale, shift = jax.lax.stop_gradient(
            (jnp.where(is_warm, scale, 1), jnp.where(is_warm, shift, 0))
        )

        updates.value += 1
        # A plain mean of the first batches, so that the initial values leave no trace.
        rate = jnp.maximum(1 - MOMENTUM, 1 / updates.value)
        mean.value += rate * (batch_mean - mean.value)
        variance.value += rate * (batch_variance - variance.value)
        return (inputs - batch_mean) * (scale / batch_std * gain) + (shift * gain + bias)
