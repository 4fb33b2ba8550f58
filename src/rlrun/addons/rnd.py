"""Random network distillation (Burda et al. 2019): a reward for observations that are new."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.addons.normalizer import Normalizer, NormalizerState
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, NonNegative
from rlrun.core.types import Batch, Key, Metrics, Obs, PyTree
from rlrun.networks.heads import Head
from rlrun.networks.state import weights_of, with_weights
from rlrun.ops.moments import Moments
from rlrun.protocols import Model
from rlrun.spaces.signature import Spaces

LIMIT = 10.0
"""A bonus is at most this many standard deviations."""


class Embedding(Head):
    features: int

    @nn.compact
    def __call__(self, obs: Obs) -> Array:
        return self.layer(self.encoded(obs.value), (self.features,), "code")


class RNDState(NamedTuple):
    target: PyTree
    """The random network, which never changes."""
    predictor: PyTree
    opt_state: PyTree
    observations: NormalizerState
    errors: Moments


@component
class RND:
    """Adds `scale` times a network's error in predicting a fixed random one to each reward.

    It normalises the observations and the errors by statistics of its own.

    Attributes:
        scale: The weight of the bonus, which is in standard deviations of the recent errors.
        lr: The learning rate of its own Adam.
        features: The outputs of both networks.
        updates: The gradient steps on each batch.
        memory: About how many of the latest errors their standard deviation stands for.
    """

    spaces: Spaces
    model: Model
    scale: NonNegative = 0.02
    lr: NonNegative = 1e-3
    features: Count = 32
    updates: Count = 1
    memory: Count = 100_000

    @property
    def network(self) -> Embedding:
        return Embedding(self.model, self.spaces, self.features)

    @property
    def normalizer(self) -> Normalizer:
        rewards: Any = {"normalize_reward": False, "clip_reward": None, "gamma": 0}
        return Normalizer(self.spaces, normalize_obs=True, clip_obs=LIMIT, **rewards)

    def init(self, key: Key) -> RNDState:
        target, predictor = map(self.network.init_params, jax.random.split(key))
        opt_state = optax.adam(self.lr).init(weights_of(predictor))
        return RNDState(target, predictor, opt_state, self.normalizer.init(1), Moments.empty(()))

    def rewrite(self, state: RNDState, batch: Batch, step: Step) -> tuple[RNDState, Batch, Metrics]:
        """Add the error on each next observation to the rewards, then learn from the same ones."""
        steps, valid = trees.join_time(batch.window), batch.valid.ravel()
        seen = self.normalizer.observe(state.observations, steps._replace(obs=steps.next_obs))
        obs = self.normalizer.obs(seen.running, steps.next_obs)
        target = self.network.forward(state.target, obs)

        def loss(params: PyTree) -> tuple[Array, Array]:
            errors = ((self.network.forward(params, obs, train=True) - target) ** 2).mean(axis=-1)
            return errors.mean(where=valid), errors

        def update(state: RNDState, _: None) -> tuple[RNDState, tuple[Array, Array]]:
            outputs, grads = jax.value_and_grad(loss, has_aux=True, allow_int=True)(state.predictor)
            updates, opt_state = optax.adam(self.lr).update(weights_of(grads), state.opt_state)
            weights = optax.apply_updates(weights_of(state.predictor), updates)
            params = self.network.update_state(with_weights(state.predictor, weights), obs)
            return state._replace(predictor=params, opt_state=opt_state), outputs

        state, (losses, errors) = jax.lax.scan(update, state, length=self.updates)
        recent = state.errors._replace(samples=jnp.minimum(state.errors.samples, self.memory))
        moments = recent.add(errors[0], valid)
        bonus = self.scale * jnp.minimum(errors[0] / moments.relative_std, LIMIT)
        window = batch.window._replace(
            reward=batch.window.reward + bonus.reshape(batch.valid.shape)
        )
        metrics = {"rnd_loss": losses[0], "rnd_bonus": bonus.mean(where=valid)}
        state = state._replace(observations=seen, errors=moments)
        return state, batch._replace(window=window), metrics
