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
from rlrun.core.fields import Count, NonNegative
from rlrun.core.types import Action, Batch, Key, Metrics, Obs, PyTree
from rlrun.networks.heads import Head
from rlrun.networks.inputs import action_vector
from rlrun.networks.state import weights_of, with_weights
from rlrun.ops.distributions import Categorical
from rlrun.protocols import Model
from rlrun.spaces.signature import Spaces

FORWARD_SHARE = 0.2
"""The paper's β. The two models share no weight, so Adam cancels it."""


class Dynamics(Head):
    features: int
    hidden: int

    @nn.compact
    def __call__(self, obs: Obs, next_obs: Obs, action: Action) -> tuple[Array, Array]:
        """The errors of the forward and of the inverse model, for each transition."""
        spaces = self.spaces
        both = trees.each(lambda *pair: jnp.concatenate(pair), obs.value, next_obs.value)
        # Standardised and of a fixed size, so that `scale` means the same in every env.
        embeddings = self.layer(self.encoded(both), (self.features,), "code")
        phi, next_phi = jnp.split(jax.nn.standardize(embeddings), 2)
        (chosen, floats), errors = spaces.split(action), []
        if spaces.discrete_dims:
            logits = self.predict([phi, next_phi], spaces.choices.size)
            logits = logits.reshape(-1, *spaces.choices.shape)
            errors.append(-Categorical.of(logits, spaces.legal(obs)).log_prob(chosen))
        if spaces.box:
            guess = self.predict([phi, next_phi], spaces.box_dims)
            errors.append(optax.l2_loss(guess, jnp.clip(floats, -1, 1)))
        inverse, action = jnp.concatenate(errors, axis=-1), action_vector(spaces, action)
        # Only the inverse model trains the embedding, which the forward model would collapse.
        phi, next_phi = jax.lax.stop_gradient((phi, next_phi))
        forward = optax.l2_loss(self.predict([phi, action], self.features), next_phi)
        return forward.mean(axis=-1), inverse.mean(axis=-1)

    @nn.nowrap
    def predict(self, parts: list[Array], width: int) -> Array:
        return nn.Dense(width)(nn.relu(nn.Dense(self.hidden)(jnp.concatenate(parts, axis=-1))))


class ICMState(NamedTuple):
    params: PyTree
    opt_state: PyTree


@component
class ICM:
    """Adds `scale` times a forward model's error to each reward.

    Attributes:
        scale: The weight of the bonus.
        lr: The learning rate of its own Adam.
        features: The size of the embedding that both models work on.
        hidden: The width of both models.
        updates: The gradient steps on each batch.
    """

    spaces: Spaces
    model: Model
    scale: NonNegative = 0.1
    lr: NonNegative = 1e-3
    features: Count = 32
    hidden: Count = 64
    updates: Count = 1

    @property
    def network(self) -> Dynamics:
        return Dynamics(self.model, self.spaces, self.features, self.hidden)

    def init(self, key: Key) -> ICMState:
        params = self.network.init_params(key, self.spaces.blank_obs(), self.spaces.blank_action())
        return ICMState(params, optax.adam(self.lr).init(weights_of(params)))

    def rewrite(self, state: ICMState, batch: Batch, step: Step) -> tuple[ICMState, Batch, Metrics]:
        """Add the forward model's error to the rewards, then learn from the same steps."""
        steps = trees.join_time(batch.window)
        inputs = (steps.obs, steps.next_obs, steps.action)

        def loss(params: PyTree) -> tuple[Array, Array]:
            forward, inverse = self.network.forward(params, *inputs, train=True)
            mixed = FORWARD_SHARE * forward + (1 - FORWARD_SHARE) * inverse
            return jnp.mean(mixed, where=batch.valid.ravel()), forward

        def update(state: ICMState, _: None) -> tuple[ICMState, tuple[Array, Array]]:
            outputs, grads = jax.value_and_grad(loss, has_aux=True, allow_int=True)(state.params)
            updates, opt_state = optax.adam(self.lr).update(weights_of(grads), state.opt_state)
            weights = optax.apply_updates(weights_of(state.params), updates)
            params = self.network.update_state(with_weights(state.params, weights), *inputs)
            return ICMState(params, opt_state), outputs

        state, (losses, errors) = jax.lax.scan(update, state, length=self.updates)
        bonus = self.scale * errors[0].reshape(batch.valid.shape)
        window = batch.window._replace(reward=batch.window.reward + bonus)
        metrics = {"icm_loss": losses[0], "icm_bonus": bonus.mean()}
        return state, batch._replace(window=window), metrics
