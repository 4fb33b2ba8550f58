"""Distributions over actions. Dimensions are independent, and results have an entry for each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.types import Action, Decision, Key, Mask
from rlrun.ops import choices

LOG_SQRT_2PI = 0.9189385332046727


class Categorical(NamedTuple):
    log_probs: choices.Values

    @staticmethod
    def of(logits: choices.Values, legal: Mask) -> "Categorical":
        # Not -inf, whose product with a probability of 0 is NaN.
        return Categorical(jax.nn.log_softmax(jnp.where(legal, logits, -1e30)))

    def sample(self, key: Key) -> Decision:
        action = jax.random.categorical(key, self.log_probs)
        return Decision(action, self.log_prob(action))

    def mode(self) -> Action:
        return self.log_probs.argmax(axis=-1)

    def log_prob(self, action: Action) -> Array:
        return choices.gather(self.log_probs, action)

    def entropy(self) -> Array:
        return -(jnp.exp(self.log_probs) * self.log_probs).sum(axis=-1)


class Gaussian(NamedTuple):
    mean: Array
    log_std: Array

    def sample(self, key: Key) -> Decision:
        noise = jax.random.normal(key, self.mean.shape)
        return Decision(self.mean + jnp.exp(self.log_std) * noise, self._log_density(noise))

    def mode(self) -> Action:
        return self.mean

    def log_prob(self, action: Action) -> Array:
        return self._log_density((action - self.mean) * jnp.exp(-self.log_std))

    def entropy(self) -> Array:
        return jnp.broadcast_to(0.5 + LOG_SQRT_2PI + self.log_std, self.mean.shape)

    def _log_density(self, noise: Array) -> Array:
        return -0.5 * noise**2 - self.log_std - LOG_SQRT_2PI


class SquashedGaussian(NamedTuple):
    """The tanh of a Gaussian (Haarnoja et al. 2018, appendix C)."""

    unsquashed: Gaussian

    def sample(self, key: Key) -> Decision:
        drawn = self.unsquashed.sample(key)
        raw, log_prob = drawn.action, drawn.log_prob
        assert log_prob is not None
        # The log of tanh's derivative, in a form that stays finite where tanh rounds to 1.
        log_jacobian = 2 * (jnp.log(2.0) - raw - jax.nn.softplus(-2 * raw))
        return Decision(jnp.tanh(raw), log_prob - log_jacobian)

    def mode(self) -> Action:
        return jnp.tanh(self.unsquashed.mean)
