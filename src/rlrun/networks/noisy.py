"""Layers with learnt noise, which explore in place of ε (Fortunato et al. 2018)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.networks.kernels.dense import dense

NOISE_SCALE = 0.5


class NoisyDense(nn.Module):
    """Factorised Gaussian noise, shared by a batch. Without a `noise` key it is a plain layer."""

    features: int
    kernel_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        width = inputs.shape[-1]
        std_init = nn.initializers.constant(NOISE_SCALE / width**0.5)
        kernel = self.param("kernel", self.kernel_init, (width, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        kernel_std = self.param("kernel_spread", std_init, kernel.shape)
        bias_std = self.param("bias_spread", std_init, bias.shape)
        if self.has_rng("noise"):
            normal = jax.random.normal(self.make_rng("noise"), (width + self.features,))
            input_noise, output_noise = jnp.split(
                jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), [width]
            )
            kernel += kernel_std * jnp.outer(input_noise, output_noise)
            bias += bias_std * output_noise
        return dense(inputs, kernel) + bias
