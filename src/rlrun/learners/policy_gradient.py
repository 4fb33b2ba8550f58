"""Policy gradients: REINFORCE, and the actor-critic of A2C and PPO, on one loss."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, NonNegative, Positive, Share
from rlrun.core.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.epochs import EpochLearner
from rlrun.models.heads import PolicyNetwork, ValueNetwork
from rlrun.ops import returns


class Samples(NamedTuple):
    obs: Obs
    action: Action
    log_prob: Array
    """Of the whole action, when it was taken."""
    advantage: Array
    goal: Array
    weight: Array
    """0 for a step that is not to be learnt from."""

    @staticmethod
    def of(batch: Batch, advantage: Array, goal: Array, counts: Array) -> "Samples":
        window = batch.window
        assert window.log_prob is not None
        weight = counts * (1.0 if batch.weight is None else batch.weight[:, None])
        return trees.join_time(
            Samples(
                window.obs, window.action, window.log_prob.sum(axis=-1), advantage, goal, weight
            )
        )

    def mean(self, values: Array) -> Array:
        return (self.weight * values).sum() / jnp.maximum(self.weight.sum(), 1e-8)

    def variance(self, values: Array) -> Array:
        return self.mean((values - self.mean(values)) ** 2)


@component
class PolicyLearner(EpochLearner):
    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous")
    output: ClassVar[OutputKind] = "distribution"
    needs_log_prob: ClassVar[bool] = True

    spaces: Spaces
    model: Model
    gamma: Share
    clip: Positive | None
    entropy_coef: NonNegative
    normalize_advantage: bool

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return PolicyNetwork(self.model, self.spaces).run(params["policy"], obs)

    def policy_loss(self, params: PyTree, samples: Samples) -> tuple[Array, Metrics]:
        """The surrogate of Schulman et al. 2017. At a ratio of 1 its gradient is the plain one."""
        policy, advantage, mean = self.forward(params, samples.obs), samples.advantage, samples.mean
        if self.normalize_advantage:
            spread = jnp.sqrt(samples.variance(advantage)) + 1e-8
            advantage = (advantage - mean(advantage)) / spread
        # Bounded, since the policy may have moved far from an old sample.
        log_ratio = jnp.clip(
            policy.log_prob(samples.action).sum(axis=-1) - samples.log_prob, -20, 20
        )
        ratio, entropy = jnp.exp(log_ratio), mean(policy.entropy().sum(axis=-1))
        gain, metrics = ratio * advantage, {"entropy": entropy, "kl": mean(ratio - 1 - log_ratio)}
        if self.clip is not None:
            gain = jnp.minimum(gain, jnp.clip(ratio, 1 - self.clip, 1 + self.clip) * advantage)
            metrics["clip_fraction"] = mean(jnp.abs(ratio - 1) > self.clip)
        return -mean(gain) - self.entropy_coef * entropy, {"policy_loss": -mean(gain), **metrics}


@component
class Reinforce(PolicyLearner):
    """Williams 1992. An episode is learnt from in the iteration in which it ends."""

    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)

    window: Count

    def init(self, key: Key) -> LearnerState:
        params = {"policy": PolicyNetwork(self.model, self.spaces).create(key)}
        return LearnerState(params, self.init_moments(params))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        goals, counts = self.episode_returns(batch)
        state, metrics = self.fit(
            state, self.policy_loss, Samples.of(batch, goals, goals, counts), key, step
        )
        return state, Feedback(metrics)

    def episode_returns(self, batch: Batch) -> tuple[Array, Array]:
        """Each step's return to the end of its episode, and whether that end is new."""
        time = jnp.arange(batch.stored.shape[1])
        ended = (batch.window.terminated | batch.window.truncated) & batch.stored
        end = jax.lax.cummin(jnp.where(ended, time, len(time)), axis=1, reverse=True)
        is_new = (end >= self.window - 1) & (end < len(time)) & batch.stored
        return returns.lambda_returns(batch, jnp.zeros(ended.shape), self.gamma, 1.0), is_new


@component
class ActorCritic(PolicyLearner):
    """Separate networks for the policy and the values. On a replay, GAE runs along each window."""

    reads: ClassVar[tuple[DataKind, ...]] = ("rollout", "replay")

    window: Count
    gae_lambda: Share
    value_coef: NonNegative

    def init(self, key: Key) -> LearnerState:
        policy_key, value_key = jax.random.split(key)
        params = {
            "policy": PolicyNetwork(self.model, self.spaces).create(policy_key),
            "value": ValueNetwork(self.model, self.spaces).create(value_key),
        }
        return LearnerState(params, self.init_moments(params))

    def state_value(self, params: PyTree, obs: Obs) -> Array:
        return jnp.asarray(ValueNetwork(self.model, self.spaces).run(params["value"], obs))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        advantages, goals = self.advantages(state.params, batch)
        samples = Samples.of(batch, advantages, goals, batch.stored)
        state, metrics = self.fit(state, self.loss, samples, key, step)
        unexplained = samples.variance(samples.advantage) / (samples.variance(samples.goal) + 1e-8)
        metrics["explained_variance"] = 1 - unexplained
        return state, Feedback(metrics, jnp.abs(advantages[:, 0]))

    def advantages(self, params: PyTree, batch: Batch) -> tuple[Array, Array]:
        """GAE's advantages and the critic's goals."""
        values, next_values = (
            self.state_value(params, trees.join_time(obs)).reshape(batch.stored.shape)
            for obs in (batch.window.obs, batch.window.next_obs)
        )
        goals = returns.lambda_returns(batch, next_values, self.gamma, self.gae_lambda)
        return goals - values, goals

    def loss(self, params: PyTree, samples: Samples) -> tuple[Array, Metrics]:
        loss, metrics = self.policy_loss(params, samples)
        value_loss = samples.mean(
            optax.squared_error(self.state_value(params, samples.obs), samples.goal)
        )
        return loss + self.value_coef * value_loss, {**metrics, "value_loss": value_loss}
