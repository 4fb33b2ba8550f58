"""AlphaZero (Silver et al. 2018): a network learns what search has found. `algo=alphazero`."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, Fraction, NonNegative
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree, Transition
from rlrun.learners.optimizer import GradientLearner, grad_norm
from rlrun.networks.heads import Head
from rlrun.ops import losses, returns
from rlrun.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.spaces.signature import Spaces


class PolicyValueNetwork(Head):
    """From a batch of `Obs` to a distribution over the moves, and the value for the mover."""

    @nn.compact
    def __call__(self, obs: Obs) -> tuple[Any, Array]:
        features, rows = self.embed_with_rows(obs)
        return self.categorical(features, obs, rows), self.layer(features, (), "value", 0.1)


@component
class AlphaZeroLearner(GradientLearner):
    """It needs `policy=search`, whose extras are the search's `probs` and `value`.

    Attributes:
        gamma: The discount for each of a player's own moves.
        window: The moves of one player that a value's target looks at.
        td_lambda: How much that target follows the game, and not the search's values along it.
        value_coef: The weight of the value's squared error.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("replay",)
    output: ClassVar[OutputKind] = "distribution"
    needs_log_prob: ClassVar[bool] = False

    spaces: Spaces
    model: Model
    _: KW_ONLY
    lr: NonNegative = 2e-3
    lr_floor: Fraction = 0.02
    gamma: Fraction = 1.0
    window: Count = 4
    td_lambda: Fraction = 0.5
    value_coef: NonNegative = 1.0

    @property
    def network(self) -> PolicyValueNetwork:
        return PolicyValueNetwork(self.model, self.spaces)

    def init(self, key: Key) -> LearnerState:
        params = self.network.init_params(key)
        return LearnerState(params, self.init_optimizer(params))

    def evaluate(self, params: PyTree, obs: Obs) -> Any:
        """The policy and the value, which guide the search."""
        return self.network.forward(params, obs)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return self.evaluate(params, obs)[0]

    def state_value(self, params: PyTree, obs: Obs) -> Any:
        return self.evaluate(params, obs)[1]

    def value_target(self, batch: Batch) -> Array:
        """`[batch]`: G = (1 - λ) v + λ (r + γ G'), where v is the search's value of each move."""
        window, value = batch.window, batch.window.extras["value"]
        continues = returns.episode_continues(batch)
        follows = self.td_lambda * (continues | window.terminated)
        zeros, discount = jnp.zeros_like(value), follows * window.discount(self.gamma)
        paid = (1 - follows) * value + follows * window.reward
        return returns.off_policy_returns(paid, discount, zeros, 1.0 * continues, zeros)[:, 0]

    def loss(
        self, params: PyTree, moves: Transition, target: Array, weight: Array | None
    ) -> tuple[Array, Feedback]:
        policy, value = self.network.forward(params, moves.obs, train=True)
        cross_entropy = -(moves.extras["probs"] * policy.log_probs[:, 0]).sum(axis=-1)
        each = {"policy_loss": cross_entropy, "value_loss": (value - target) ** 2, "value": value}
        each["entropy"] = policy.entropy()[:, 0]
        metrics = {name: losses.importance_weighted_mean(x, weight) for name, x in each.items()}
        loss = metrics["policy_loss"] + self.value_coef * metrics["value_loss"]
        return loss, Feedback(metrics | {"loss": loss}, jnp.abs(value - target))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        moves, target = trees.at_time(batch.window, 0), self.value_target(batch)
        gradient = jax.grad(self.loss, has_aux=True, allow_int=True)
        grads, feedback = gradient(state.params, moves, target, batch.weight)
        params, opt_state = self.apply_gradients(state.params, state.training, grads, step)
        params = self.network.update_state(params, moves.obs)
        return LearnerState(params, opt_state), feedback.with_metrics(grad_norm=grad_norm(grads))
