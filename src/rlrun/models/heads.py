"""What a learner puts on top of a torso. Each network takes a batch of `Obs`."""

import math
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.protocols import Model
from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Key, Obs, PyTree
from rlrun.ops.distributions import Categorical, Gaussian, SquashedGaussian

LOG_STD_RANGE = (-5.0, 2.0)


class Head(nn.Module):
    model: Model
    spaces: Spaces

    @nn.nowrap
    def create(self, key: Key, *more: Any) -> PyTree:
        """New params."""
        return self.init(key, *trees.repeat((self.spaces.blank_obs(), *more), 1))["params"]

    @nn.nowrap
    def run(self, params: PyTree, *inputs: Any, key: Key | None = None) -> Any:
        """With a key, noisy layers are noisy."""
        return self.apply({"params": params}, *inputs, rngs=None if key is None else {"noise": key})

    @nn.nowrap
    def layer(self, features: Array, shape: tuple[int, ...], name: str, gain: float = 1.0) -> Array:
        outputs: Array = self.model.head(math.prod(shape), name, gain)(features)
        return outputs.reshape(-1, *shape)


class QNetwork(Head):
    """`[batch, dim, choice, *atoms]`. The padding holds numbers without meaning."""

    atoms: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, obs: Obs) -> Array:
        choices = self.spaces.choices
        features = self.model.torso(self.spaces)(obs.value)
        values = self.layer(features, (*choices.shape, *self.atoms), "choices")
        if not getattr(self.model, "dueling", False):
            return values
        # Wang et al. 2016, with one state value for all dimensions as in Tavakoli et al. 2018.
        real = choices.reshape(choices.shape + (1,) * len(self.atoms))
        advantages = values - values.mean(axis=2, where=real, keepdims=True)
        return self.layer(features, (1, 1, *self.atoms), "state") + advantages


class PolicyNetwork(Head):
    """A masked categorical, or a Gaussian whose spread does not depend on the observation."""

    @nn.compact
    def __call__(self, obs: Obs) -> Categorical | Gaussian:
        features, spaces = self.model.torso(self.spaces)(obs.value), self.spaces
        # Small first weights make the first policy nearly uniform.
        if spaces.discrete:
            return Categorical.of(
                self.layer(features, spaces.choices.shape, "logits", 0.01), spaces.legal(obs)
            )
        log_std = self.param("log_std", nn.initializers.zeros, (spaces.action_dims,))
        return Gaussian(self.layer(features, (spaces.action_dims,), "mean", 0.01), log_std)


class SquashedPolicyNetwork(Head):
    @nn.compact
    def __call__(self, obs: Obs) -> SquashedGaussian:
        features = self.model.torso(self.spaces)(obs.value)
        outputs = self.layer(features, (2, self.spaces.action_dims), "gaussian", 0.1)
        return SquashedGaussian(Gaussian(outputs[:, 0], jnp.clip(outputs[:, 1], *LOG_STD_RANGE)))


class ActionNetwork(Head):
    """An action in [-1, 1]."""

    @nn.compact
    def __call__(self, obs: Obs) -> Action:
        features = self.model.torso(self.spaces)(obs.value)
        return jnp.tanh(self.layer(features, (self.spaces.action_dims,), "action", 0.1))


class ValueNetwork(Head):
    """The value of a state or, given one, of a continuous action in it."""

    @nn.compact
    def __call__(self, obs: Obs, action: Action | None = None) -> Array:
        return self.layer(self.model.torso(self.spaces)(obs.value, action), (), "value")
