"""PQN (Gallici et al. 2025): Q(λ) on fresh rollouts, with no target network. `algo=pqn`."""

import functools
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction, Positive
from rlrun.core.record import Record
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.minibatches import MinibatchLearner
from rlrun.networks import value_scale
from rlrun.networks.heads import QNetwork
from rlrun.networks.recurrent import ACTOR
from rlrun.ops import choices, losses, returns
from rlrun.protocols import ActionKind, DataKind, OutputKind


class Samples(Record):
    obs: Obs
    action: Action
    target: Array
    valid: Array | None = None


@component
class PQNLearner(MinibatchLearner):
    """The value of a whole action is the mean of its heads.

    Attributes:
        gamma: The discount.
        q_lambda: The λ of Q(λ).
        normalize_value: Learn values in units of their targets' running standard deviation.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)
    output: ClassVar[OutputKind] = "values"
    needs_log_prob: ClassVar[bool] = False
    window: ClassVar[int] = 1

    _: KW_ONLY
    lr_floor: Fraction = 0.02
    max_grad_norm: Positive | None = 10.0
    gamma: Fraction = 0.99
    q_lambda: Fraction = 0.65
    normalize_value: bool = True

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces, normalize_value=self.normalize_value)

    def init(self, key: Key) -> LearnerState:
        params = self.network.init_params(key)
        return LearnerState(params, self.init_optimizer(params))

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """For `model.memory`: the params of each network that keeps a carry."""
        return {ACTOR: state.params}

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return jnp.asarray(self.network.forward(params, obs))

    def td_target(self, params: PyTree, batch: Batch) -> Array:
        """`[batch, time]`: λ-returns that bootstrap from the best legal action."""
        next_obs = trees.join_time(batch.window.next_obs)
        next_q = choices.mask_logits(self.forward(params, next_obs), self.spaces.legal(next_obs))
        next_value = next_q.max(axis=-1).mean(axis=-1).reshape(batch.valid.shape)
        return returns.lambda_returns(batch, next_value, self.gamma, self.q_lambda)

    def loss(self, params: PyTree, minibatch: Samples) -> tuple[Array, Metrics]:
        outputs = self.network.forward(params, minibatch.obs, train=True)
        q = choices.gather(outputs, minibatch.action).mean(axis=-1)
        error = q - minibatch.target
        mean: Any = jnp.mean
        if minibatch.valid is not None:
            mean = functools.partial(losses.weighted_mean, weight=minibatch.valid)
        loss = mean(optax.l2_loss(error / value_scale.std(params)))
        return loss, {"q": mean(q), "td_error": mean(jnp.abs(error))}

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        steps = trees.join_time(batch.window)
        valid = None if steps.is_reset is None else batch.valid.ravel()
        target = self.td_target(state.params, batch).ravel()
        samples = Samples(steps.obs, steps.action, target, valid)
        state = state._replace(params=value_scale.observe(state.params, target, valid))
        state, metrics = self.run_epochs(
            state, self.loss, samples, key, step, sequence_length=batch.sequence_length
        )
        params = self.network.update_state(state.params, steps.obs)
        return state._replace(params=params), Feedback(metrics)
