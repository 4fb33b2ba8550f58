"""REINFORCE (Williams 1992): the policy gradient on whole-episode returns. `algo=pg`."""

import functools
from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, NonNegative, Positive
from rlrun.core.record import Record
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Metrics, PyTree, Transition
from rlrun.learners.ppo import Minibatch, PolicyGradientLearner
from rlrun.networks.state import weights_of, with_weights
from rlrun.ops import control, returns, sequences
from rlrun.protocols import DataKind

NEGLIGIBLE = 1e-3
"""Steps do not wait for their episode's end once later rewards have no more weight than this."""


class EarlySteps(Record):
    """Sums over the steps of each env's episode that have left the rollout before its end.

    A step's x is (1, its return so far, the discount of the next reward). Later rewards change that
    linearly, so these sums give the steps' gradient for whatever return and baseline they end with.

    Attributes:
        products: `[env, 3, 3]`: Σ x xᵀ.
        scores: `[env, 3, ...]` for each weight: Σ x ∇log π(a | s).
    """

    products: Array
    scores: PyTree

    def after(self, reward: Array, discount: Array) -> "EarlySteps":
        """The sums one rollout later, which had each env's discounted `reward` and `discount`."""

        def change(sums: Array) -> Array:
            paid, left = (
                jnp.reshape(x, (-1, *[1] * (sums.ndim - 2))) * sums[:, 2]
                for x in (reward, discount)
            )
            return jnp.stack([sums[:, 0], sums[:, 1] + paid, left], axis=1)

        changed = trees.each(change, self)
        return changed._replace(products=change(changed.products.swapaxes(1, 2)))

    def only(self, envs: Array) -> "EarlySteps":
        return trees.select_rows(envs, self, trees.each(jnp.zeros_like, self))


class ReinforceTraining(Record):
    opt_state: PyTree
    early: EarlySteps


@component
class ReinforceLearner(PolicyGradientLearner):
    """PPO's actor with no critic. It trains on an episode in the iteration in which that ends.

    Attributes:
        window: The earlier steps of each env that are kept whole until their episode ends.
        long_episodes: Keep the gradients of steps before the `window`, and do not drop them.
        rollout: The steps per env in one iteration.
        env_count: The envs that step in parallel.
    """

    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)

    _: KW_ONLY
    lr: NonNegative = 3e-3
    epochs: Count = 1
    minibatches: Count = 1
    clip: Positive | None = None
    window: Count = 1000
    long_episodes: bool = True
    rollout: int
    env_count: int

    def init(self, key: Key) -> LearnerState:
        params = {"policy": self.actor.init_params(key)}
        opt_state = self.init_optimizer(params)
        if not self.long_episodes:
            return LearnerState(params, opt_state)
        scores = trees.each(lambda w: jnp.zeros((self.env_count, 3, *w.shape)), weights_of(params))
        early = EarlySteps(jnp.zeros((self.env_count, 3, 3)), scores)
        return LearnerState(params, ReinforceTraining(opt_state, early))

    def episode_returns(self, batch: Batch) -> tuple[Array, Array]:
        """Each step's return to the end of its episode, and whether that end is in this rollout."""
        end = _episode_ends(batch)
        is_new = (end >= self.window - 1) & (end < end.shape[1]) & batch.valid
        return returns.lambda_returns(batch, jnp.zeros(end.shape), self.gamma, 1.0), is_new

    # Episodes that are longer than the window.

    def leaving(self, params: PyTree, batch: Batch, so_far: Array) -> EarlySteps:
        """The steps that the next rollout replaces, and whose episode goes on."""
        time, length = batch.valid.shape[1], batch.sequence_length or 1
        count = self.rollout + -self.rollout % length  # Whole sequences.
        index = jnp.arange(time)
        leaves = (index < self.rollout) & (_episode_ends(batch) == time) & batch.valid
        x = jnp.stack(jnp.broadcast_arrays(1.0, so_far, self._discounts_to_end(batch)), axis=-1)
        x, window = trees.each(lambda a: a[:, :count], (leaves[..., None] * x, batch.window))

        def weighted_ratios(weights: PyTree, window: Transition, x: Array) -> Array:
            obs = sequences.of_length(window.obs, length)
            log_prob = self.forward(with_weights(params, weights), obs).log_prob(window.action)
            log_ratio = jnp.clip(self.sum_dims(log_prob - window.log_prob), -20, 20)
            return (jnp.exp(log_ratio)[:, None] * x).sum(axis=0)

        def sums() -> EarlySteps:
            gradients = jax.vmap(jax.jacrev(weighted_ratios), (None, 0, 0))
            products = (x[..., None] * x[..., None, :]).sum(axis=1)
            return EarlySteps(products, gradients(weights_of(params), window, x))

        none = trees.each(jnp.zeros_like, jax.eval_shape(sums))
        return control.cond(leaves.any(), sums, lambda: none)

    def settle(
        self, early: EarlySteps, batch: Batch, so_far: Array
    ) -> tuple[EarlySteps, EarlySteps]:
        """The steps whose return this rollout completes, summed over the envs, and the others."""
        end, first_new = _episode_ends(batch)[:, 0], self.window - 1
        reward = jnp.where(end < first_new, 0, so_far[:, first_new])
        early = early.after(reward, self._discounts_to_end(batch)[..., first_new])
        count, _, discounts = early.products[:, 0].T
        has_faded = (count >= self.window) & (discounts < NEGLIGIBLE * count)
        is_due = (end < batch.valid.shape[1]) | has_faded
        return trees.each(lambda sums: sums.sum(axis=0), early.only(is_due)), early.only(~is_due)

    def _discounts_to_end(self, batch: Batch) -> Array:
        """`[env, time]` or `[time]`: from each step's start to the end of the rollout."""
        start, end = returns.step_times(batch.window.duration, jnp.arange(batch.valid.shape[1]))
        return self.gamma ** (end[..., -1:] - start)

    def loss(self, params: PyTree, minibatch: Minibatch, due: EarlySteps) -> tuple[Array, Metrics]:
        """`policy_loss`, with the gradient that it would have if `minibatch` held `due` too."""
        weight, values = minibatch.weight, minibatch.advantage
        early_count, early_sum, early_squares = (due.products[i] for i in ((0, 0), (0, 1), (1, 1)))
        count = jnp.maximum(weight.sum() + early_count, 1e-8)
        mean, std = jnp.float32(0), jnp.float32(1)
        if self.normalize_advantage:
            mean = ((weight * values).sum() + early_sum) / count
            early_spread = jnp.maximum(
                early_squares - mean * (2 * early_sum - mean * early_count), 0
            )
            std = jnp.sqrt(((weight * (values - mean) ** 2).sum() + early_spread) / count) + 1e-8
        advantage = (values - mean) / std * (weight.sum() / count)
        loss, metrics = replace(self, normalize_advantage=False).policy_loss(
            params, minibatch._replace(advantage=advantage)
        )

        def surrogate(weights: Array, scores: Array) -> Any:
            change = weights - jax.lax.stop_gradient(weights)
            return (change * (scores[1] - mean * scores[0]) / (std * count)).sum()

        surrogates = jax.tree.leaves(jax.tree.map(surrogate, weights_of(params), due.scores))
        return loss - sum(surrogates), metrics

    # The update.

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        episode_returns, is_new = self.episode_returns(batch)
        samples = Minibatch.of(batch, episode_returns, episode_returns, is_new)
        loss, early = self.policy_loss, None
        if self.long_episodes:
            due, waiting = self.settle(state.training.early, batch, episode_returns)
            due = trees.each(lambda sums: sums / self.minibatches, due)
            early = trees.each(jnp.add, waiting, self.leaving(state.params, batch, episode_returns))
            # With several `train.updates`, each of them is given the same rollout.
            is_last = step.crossings(self.rollout * self.env_count) > 0
            early = trees.select(is_last, early, state.training.early)
            loss = functools.partial(self.loss, due=due)
            state = state._replace(training=state.training.opt_state)
        state, metrics = self.run_epochs(
            state, loss, samples, key, step, sequence_length=batch.sequence_length
        )
        params = {"policy": self.actor.update_state(state.params["policy"], samples.obs)}
        training = state.training if early is None else ReinforceTraining(state.training, early)
        return LearnerState(params, training), Feedback(metrics)


def _episode_ends(batch: Batch) -> Array:
    """`[env, time]`: the time of each step's episode's last step, or else the rollout's length."""
    time = jnp.arange(batch.valid.shape[1])
    ended = (batch.window.terminated | batch.window.truncated) & batch.valid
    return jax.lax.cummin(jnp.where(ended, time, len(time)), axis=1, reverse=True)
