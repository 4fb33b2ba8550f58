"""The intrinsic curiosity module (Pathak et al. 2017): a reward for what is hard to predict."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, NonNegative, Share
from rlrun.core.protocols import Model
from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Batch, Key, Metrics, Obs, PyTree
from rlrun.models import inputs
from rlrun.models.heads import Head
from rlrun.ops.distributions import Categorical


class Dynamics(Head):
    features: int
    hidden: int

    @nn.compact
    def __call__(self, obs: Obs, next_obs: Obs, action: Action) -> tuple[Array, Array]:
        """The errors of the forward and of the inverse model, for each transition."""
        spaces = self.spaces
        both = trees.each(lambda *pair: jnp.concatenate(pair), obs.value, next_obs.value)
        # Of a fixed size, so that `scale` means the same in every env.
        codes = self.layer(self.model.torso(spaces)(both), (self.features,), "code")
        now, then = jnp.split(jax.nn.standardize(codes), 2)
        if spaces.discrete:
            logits = self.predict([now, then], spaces.choices.size)
            logits = logits.reshape(-1, *spaces.choices.shape)
            inverse = -Categorical.of(logits, spaces.legal(obs)).log_prob(action)
            action = inputs.one_hot(spaces.action.sizes, action)
        else:
            action = jnp.clip(action, -1, 1)
            inverse = optax.l2_loss(self.predict([now, then], spaces.action_dims), action)
        # Only the inverse model shapes the code, which the forward model would make constant.
        now, then = jax.lax.stop_gradient((now, then))
        forward = optax.l2_loss(self.predict([now, action], self.features), then)
        return forward.mean(axis=-1), inverse.mean(axis=-1)

    @nn.nowrap
    def predict(self, parts: list[Array], width: int) -> Array:
        return nn.Dense(width)(nn.relu(nn.Dense(self.hidden)(jnp.concatenate(parts, axis=-1))))


class IcmState(NamedTuple):
    params: PyTree
    moments: PyTree


@component
class Icm:
    spaces: Spaces
    model: Model
    scale: NonNegative
    lr: NonNegative
    forward_share: Share
    features: Count
    hidden: Count
    updates: Count

    @property
    def network(self) -> Dynamics:
        return Dynamics(self.model, self.spaces, self.features, self.hidden)

    def init(self, key: Key) -> IcmState:
        params = self.network.create(key, self.spaces.blank_obs(), self.spaces.blank_action())
        return IcmState(params, optax.adam(self.lr).init(params))

    def rewrite(self, state: IcmState, batch: Batch, step: Step) -> tuple[IcmState, Batch, Metrics]:
        """Add the forward model's error to the rewards, then learn from the same steps."""
        steps = trees.join_time(batch.window)

        def loss(params: PyTree) -> tuple[Array, Array]:
            forward, inverse = self.network.run(params, steps.obs, steps.next_obs, steps.action)
            mixed = self.forward_share * forward + (1 - self.forward_share) * inverse
            return jnp.mean(mixed, where=batch.stored.ravel()), forward

        def descend(state: IcmState, _: None) -> tuple[IcmState, tuple[Array, Array]]:
            found, grads = jax.value_and_grad(loss, has_aux=True)(state.params)
            change, moments = optax.adam(self.lr).update(grads, state.moments)
            return IcmState(optax.apply_updates(state.params, change), moments), found

        state, (losses, errors) = jax.lax.scan(descend, state, length=self.updates)
        bonus = self.scale * errors[0].reshape(batch.stored.shape)
        window = batch.window._replace(reward=batch.window.reward + bonus)
        metrics = {"icm_loss": losses[0], "icm_bonus": bonus.mean()}
        return state, batch._replace(window=window), metrics
