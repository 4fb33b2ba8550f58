"""Off-policy n-step Q(σ) (Sutton and Barto 2018, section 7.6), on a table. `algo=qsigma`."""

from dataclasses import KW_ONLY
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree, Transition
from rlrun.learners.off_policy import NStepCount
from rlrun.learners.optimizer import grad_norm
from rlrun.networks.heads import QNetwork
from rlrun.networks.state import weights_of, with_weights
from rlrun.networks.table import Table
from rlrun.ops import choices, returns
from rlrun.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.spaces.signature import Spaces


@component
class QSigmaLearner:
    """Learns the values of an ε-greedy target policy. Each action dimension has its own table.

    Attributes:
        lr: The step size.
        gamma: The discount.
        n_step: The steps before the bootstrap.
        sigma: 0 is tree backup and 1 is Sarsa. `random` draws one of them for each step.
        target_eps: The ε of the target policy.
        average_errors: Move an entry by the mean of its errors in a batch, and not by their sum.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)
    output: ClassVar[OutputKind] = "values"
    needs_log_prob: ClassVar[bool] = True

    spaces: Spaces
    model: Model
    _: KW_ONLY
    lr: Fraction = 0.1
    gamma: Fraction = 0.99
    n_step: NStepCount = 3
    sigma: Fraction | Literal["random"] = 0.5
    target_eps: Fraction = 0.1
    average_errors: bool = True

    @property
    def window(self) -> int:
        return self.n_step

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces)

    def init(self, key: Key) -> LearnerState:
        return LearnerState(self.network.init_params(key), None)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return jnp.asarray(self.network.forward(params, obs))

    def td_target(self, params: PyTree, batch: Batch, key: Key) -> Array:
        """`[batch, dim]`: the Q(σ) return from the first step of each window."""
        window = batch.window
        assert window.log_prob is not None
        next_q = self.forward(params, trees.join_time(window.next_obs))
        next_q = next_q.reshape(*batch.valid.shape, *next_q.shape[1:])
        legal = self.spaces.legal(window.next_obs)
        greedy = choices.uniform_probs(choices.greedy_mask(next_q, legal))
        target_policy = choices.explored_probs(greedy, legal, self.target_eps)
        # The last step's successor is not in the window. It wraps round, and gets a trace of 0.
        next_action, next_log_prob = (
            jnp.roll(x, -1, axis=1) for x in (window.action, window.log_prob)
        )
        pi = choices.gather(target_policy, next_action)
        rho = pi / jnp.exp(next_log_prob)
        sigma = (
            jax.random.bernoulli(key, shape=(*batch.valid.shape, 1))
            if isinstance(self.sigma, str)
            else self.sigma
        )
        continues = returns.episode_continues(batch)[..., None]
        return returns.off_policy_returns(
            reward=window.reward[..., None],
            discount=window.discount(self.gamma)[..., None],
            next_value=(target_policy * next_q).sum(axis=-1),
            trace=jnp.where(continues, sigma * rho + (1 - sigma) * pi, 0),
            next_q=choices.gather(next_q, next_action),
        )[:, 0]

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        # Every step of the rollout starts a window of its own.
        starts = jnp.arange(batch.valid.shape[1] - self.n_step + 1)
        times = starts[:, None] + jnp.arange(self.n_step)
        batch = trees.join_time(trees.each(lambda leaf: leaf[:, times], batch))
        first, target = trees.at_time(batch.window, 0), self.td_target(state.params, batch, key)

        def loss(params: PyTree) -> tuple[Array, Array]:
            errors = target - choices.gather(self.forward(params, first.obs), first.action)
            return jnp.sum(optax.l2_loss(errors), where=batch.valid[:, :1]), errors

        # For a table, this gradient step is Q(S, A) += lr * (G - Q(S, A)).
        (total, errors), grads = jax.value_and_grad(loss, has_aux=True, allow_int=True)(
            state.params
        )
        grads = weights_of(grads)
        if self.average_errors:
            grads = trees.each(jnp.divide, grads, self.visits(state.params, first, batch.valid))
        weights = optax.tree.add_scale(weights_of(state.params), -self.lr, grads)
        params = self.network.update_state(with_weights(state.params, weights), first.obs)
        metrics = {"loss": total / target.size, "grad_norm": grad_norm(grads)}
        metrics["td_error"] = jnp.sum(jnp.abs(errors), where=batch.valid[:, :1]) / target.size
        metrics["q"] = jnp.sum(target - errors, where=batch.valid[:, :1]) / target.size
        return LearnerState(params, None), Feedback(metrics)

    def visits(self, params: PyTree, steps: Transition, valid: Array) -> PyTree:
        """How many steps of a batch bear on each weight, and at least 1."""
        if not isinstance(self.model, Table):
            return trees.each(lambda _: jnp.maximum(valid[:, 0].sum(), 1), weights_of(params))

        def total(table: PyTree) -> Array:
            q = choices.gather(self.forward(table, steps.obs), steps.action)
            return jnp.sum(q, where=valid[:, :1])

        return trees.each(lambda count: jnp.maximum(count, 1), jax.grad(total)(params))

    def schedules(self, step: Step) -> Metrics:
        return {}
