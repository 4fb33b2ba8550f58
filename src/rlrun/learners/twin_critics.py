"""Off-policy control with continuous actions: SAC and TD3."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Count, NonNegative, Positive
from rlrun.core.protocols import ActionKind, OutputKind
from rlrun.core.spaces import Continuous
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.bootstrap import Bootstrapper, Jump, weighted_mean
from rlrun.models.heads import ActionNetwork, SquashedPolicyNetwork, ValueNetwork


class Critics(NamedTuple):
    params: PyTree
    target: PyTree
    moments: PyTree


@component
class TwinCritics(Bootstrapper):
    """Two critics, whose smaller value curbs overestimation (Fujimoto et al. 2018)."""

    actions: ClassVar[tuple[ActionKind, ...]] = ("continuous",)

    def check(self) -> None:
        if isinstance(action := self.spaces.action, Continuous) and not action.bounded:
            raise UsageError(
                f"This algorithm squashes actions into their bounds, and {action} has none. "
                "Give the action space finite bounds, or use algo=onppo."
            )

    def init_critics(self, key: Key) -> Critics:
        network = ValueNetwork(self.model, self.spaces)
        action = jnp.asarray(self.spaces.blank_action())
        params = [network.create(key, action) for key in jax.random.split(key)]
        return Critics(params, params, self.init_moments(params))

    def values(self, twins: PyTree, obs: Obs, action: Action) -> Array:
        """`[critic, batch]`"""
        return jnp.stack(
            [ValueNetwork(self.model, self.spaces).run(params, obs, action) for params in twins]
        )

    def learn_critics(
        self, critics: Critics, batch: Batch, jump: Jump, ahead: Array, step: Step
    ) -> tuple[Critics, Feedback]:
        """`ahead` is the value of each `jump.next_obs`."""

        def loss(params: PyTree) -> tuple[Array, Feedback]:
            values = self.values(params, jump.obs, jump.action)
            errors = jump.goal(ahead) - values
            total = weighted_mean(optax.l2_loss(errors).sum(axis=0), batch)
            return total, Feedback(
                {"loss": total, "q": values.mean()}, jnp.abs(errors).mean(axis=0)
            )

        grads, feedback = jax.grad(loss, has_aux=True)(critics.params)
        params, moments = self.descend(critics.params, critics.moments, grads, step)
        return Critics(params, self.follow(critics.target, params, step), moments), feedback


class SacTraining(NamedTuple):
    critics: Critics
    moments: PyTree
    log_alpha: Array
    alpha_moments: PyTree


@component
class Sac(TwinCritics):
    """Soft actor-critic, with its temperature tuned towards an entropy (Haarnoja et al. 2018)."""

    output: ClassVar[OutputKind] = "distribution"

    initial_alpha: Positive
    tune_alpha: bool
    target_entropy: float
    """Per action dimension."""

    def init(self, key: Key) -> LearnerState:
        policy_key, critic_key = jax.random.split(key)
        params = SquashedPolicyNetwork(self.model, self.spaces).create(policy_key)
        log_alpha = jnp.log(self.initial_alpha)
        training = SacTraining(
            self.init_critics(critic_key),
            self.init_moments(params),
            log_alpha,
            self.init_moments(log_alpha),
        )
        return LearnerState(params, training)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return SquashedPolicyNetwork(self.model, self.spaces).run(params, obs)

    def soft_value(
        self, params: PyTree, twins: PyTree, alpha: Array, obs: Obs, key: Key
    ) -> tuple[Array, Array]:
        """From one sampled action: each state's value with its bonus, and the mean entropy."""
        action, log_prob = self.forward(params, obs).sample(key)
        surprise = -log_prob.sum(axis=-1)
        return self.values(twins, obs, action).min(axis=0) + alpha * surprise, surprise.mean()

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        critics, moments, log_alpha, alpha_moments = state.training
        jump, alpha = self.fold(batch), jnp.exp(log_alpha)
        next_key, now_key = jax.random.split(key)
        ahead, _ = self.soft_value(state.params, critics.target, alpha, jump.next_obs, next_key)
        critics, feedback = self.learn_critics(critics, batch, jump, ahead, step)

        def policy_loss(params: PyTree) -> tuple[Array, Array]:
            values, entropy = self.soft_value(params, critics.params, alpha, jump.obs, now_key)
            return -weighted_mean(values, batch), entropy

        grads, entropy = jax.grad(policy_loss, has_aux=True)(state.params)
        params, moments = self.descend(state.params, moments, grads, step)
        if self.tune_alpha:
            excess = entropy - self.target_entropy * self.spaces.action_dims
            log_alpha, alpha_moments = self.descend(log_alpha, alpha_moments, excess, step)
        training = SacTraining(critics, moments, log_alpha, alpha_moments)
        metrics = {**feedback.metrics, "alpha": alpha, "entropy": entropy}
        return LearnerState(params, training), feedback._replace(metrics=metrics)


class Td3Training(NamedTuple):
    critics: Critics
    moments: PyTree
    target: PyTree


@component
class Td3(TwinCritics):
    """Twin delayed deterministic policy gradients (Fujimoto et al. 2018)."""

    output: ClassVar[OutputKind] = "action"

    policy_delay: Count
    target_noise: NonNegative
    target_noise_clip: NonNegative

    def init(self, key: Key) -> LearnerState:
        policy_key, critic_key = jax.random.split(key)
        params = ActionNetwork(self.model, self.spaces).create(policy_key)
        return LearnerState(
            params, Td3Training(self.init_critics(critic_key), self.init_moments(params), params)
        )

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Action:
        return jnp.asarray(ActionNetwork(self.model, self.spaces).run(params, obs))

    def smoothed_value(self, params: PyTree, twins: PyTree, obs: Obs, key: Key) -> Array:
        action, limit = self.forward(params, obs), self.target_noise_clip
        noise = jnp.clip(self.target_noise * jax.random.normal(key, action.shape), -limit, limit)
        return self.values(twins, obs, jnp.clip(action + noise, -1, 1)).min(axis=0)

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        (critics, moments, target), jump = state.training, self.fold(batch)
        ahead = self.smoothed_value(target, critics.target, jump.next_obs, key)
        critics, feedback = self.learn_critics(critics, batch, jump, ahead, step)

        def policy_loss(params: PyTree) -> Array:
            action = self.forward(params, jump.obs)
            return -weighted_mean(self.values(critics.params[:1], jump.obs, action)[0], batch)

        params, moments = jax.lax.cond(
            critics.moments.count % self.policy_delay == 0,
            lambda: self.descend(state.params, moments, jax.grad(policy_loss)(state.params), step),
            lambda: (state.params, moments),
        )
        training = Td3Training(critics, moments, self.follow(target, params, step))
        return LearnerState(params, training), feedback
