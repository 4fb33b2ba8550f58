"""Layers with learnt noise, which explore in place of ε (Fortunato et al. 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.models.kernels.dense import dense

NOISE_SCALE = 0.5


class NoisyDense(nn.Module):
    """Factorised Gaussian noise, shared by a batch. Without a `noise` key it is a plain layer."""

    features: int
    kernel_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        width = inputs.shape[-1]
        spread = nn.initializers.constant(NOISE_SCALE / width**0.5)
        kernel = self.param("kernel", self.kernel_init, (width, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel_spread = self.param("kernel_spread", spread, kernel.shape)
        bias_spread = self.param("bias_spread", spread, bias.shape)
        if self.has_rng("noise"):
            normal = jax.random.normal(self.make_rng("noise"), (width + self.features,))
            of_inputs, of_outputs = jnp.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), [width])
            kernel += kernel_spread * jnp.outer(of_inputs, of_outputs)
            bias += bias_spread * of_outputs
        return dense(inputs, kernel) + bias
