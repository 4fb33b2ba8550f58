"""Soft actor-critic, with a tuned temperature (Haarnoja et al. 2018). `algo=sac`.

Over choices it takes the expectation in place of a sample (Christodoulou 2019). A hybrid action has
a temperature for its choices and one for its Boxes (Delalleau et al. 2019).
"""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, Fraction, NonNegative, Period, Positive
from rlrun.core.record import Record
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition
from rlrun.learners.optimizer import grad_norm
from rlrun.learners.twin_critics import Critics, TwinCriticLearner, delayed
from rlrun.networks import value_scale
from rlrun.networks.heads import SquashedPolicyNetwork
from rlrun.ops import losses
from rlrun.ops.distributions import separated
from rlrun.protocols import ActionKind, OutputKind

ALPHA_PER_REWARD = 0.3
"""Without `initial_alpha`, the first temperature is this share of the rewards' spread."""


class SACTraining(Record):
    critics: Critics
    opt_state: PyTree
    log_alpha: Array
    alpha_opt_state: PyTree


class Draw(Record):
    """A policy's part in a soft value.

    Attributes:
        probs: `[batch, dim, choice]`: the probabilities of its choices, if it has any.
        floats: `[batch, dim]`: a sample of its continuous dimensions, if it has any.
        entropies: `[batch]` for each temperature.
    """

    probs: Array | None
    floats: Any
    entropies: list[Array]

    def expectation(self, outputs: Array) -> Array:
        """`[critic, batch, *atoms]`: the mean of the critics' `outputs` over the choices."""
        if self.probs is None:
            return outputs
        probs = jnp.expand_dims(self.probs, range(3, outputs.ndim - 1))
        return (probs * outputs).sum(axis=3).mean(axis=2)

    def soft(self, value: Array, alpha: Array) -> Array:
        """`value` of `[batch, *atoms]`, plus α times the entropy."""
        for temperature, entropy in zip(jnp.atleast_1d(alpha), self.entropies, strict=True):
            value += jnp.expand_dims(temperature * entropy, range(1, value.ndim))
        return value


@component
class SACLearner(TwinCriticLearner):
    """SAC. A variant overrides `td_target`, `critic_loss` or `actor_loss`.

    It also has the fields of `TwinCriticLearner`, `OffPolicyLearner` and `GradientLearner`.

    Attributes:
        initial_alpha: The first temperature. None: 0.3 times the spread of the first rewards.
        tune_alpha: Move the temperature so that the entropy approaches `target_entropy`.
        target_entropy: The entropy that is aimed at, for each continuous action dimension.
        target_entropy_share: For choices, the entropy aimed at, as a share of the most possible.
        alpha_lr: The temperature's learning rate. None: `lr`.
        policy_delay: The updates of the critics for each update of the actor and the temperature.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous", "hybrid")
    output: ClassVar[OutputKind] = "distribution"

    _: KW_ONLY
    target_every: Period = 1
    initial_alpha: Positive | None = None
    tune_alpha: bool = True
    target_entropy: float = -2.0
    target_entropy_share: Fraction = 0.2
    alpha_lr: NonNegative | None = None
    policy_delay: Count = 1

    # The networks.

    @property
    def actor(self) -> SquashedPolicyNetwork:
        """The actor's module, from observations to an action distribution."""
        return SquashedPolicyNetwork(self.model, self.spaces)

    def init(self, key: Key) -> LearnerState:
        """A new actor, critics and temperature from `key`, with their optimiser states."""
        actor_key, critic_key = jax.random.split(key)
        params = self.actor.init_params(actor_key)
        log_alpha = jnp.log(0.0 if self.initial_alpha is None else self.initial_alpha)
        if self.spaces.action_kind == "hybrid":
            log_alpha = jnp.full(2, log_alpha)
        training = SACTraining(
            critics=self.init_critics(critic_key),
            opt_state=self.init_optimizer(params),
            log_alpha=log_alpha,
            alpha_opt_state=self.init_optimizer(log_alpha, self.alpha_lr),
        )
        return LearnerState(params, training)

    def init_update_count(self) -> Array | None:
        """As in the base, and 0 if `policy_delay` needs the count."""
        return jnp.int32(0) if self.policy_delay > 1 else super().init_update_count()

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        """The policy, with `sample` and `mode`. For a Box it is a squashed Gaussian."""
        return self.actor.forward(params, obs)

    def temperature(self, log_alpha: Array, reward: Array) -> Array:
        """log α. Without `initial_alpha` it is -inf until the first rewards give it their unit."""
        if self.initial_alpha is not None:
            return log_alpha
        # A constant reward has no spread, and one of 0 says nothing of the unit.
        size = jnp.abs(reward).max()
        unit = jnp.where(size > 0, jnp.maximum(reward.std(), 0.01 * size), 1)
        return jnp.where(jnp.isneginf(log_alpha), jnp.log(ALPHA_PER_REWARD * unit), log_alpha)

    # The losses.

    def draw(self, policy: Any, key: Key) -> Draw:
        """What a soft value needs of the `policy`."""
        (categorical, gaussian), entropies = separated(policy), []
        sampled = gaussian and gaussian.sample(key)
        if categorical:
            entropies.append(categorical.entropy().sum(axis=-1))
        if gaussian:
            entropies.append(-sampled.log_prob.sum(axis=-1))
        probs = jnp.exp(categorical.log_probs) if categorical else None
        return Draw(probs, sampled and sampled.action, entropies)

    def soft_value(
        self,
        policy: Any,
        critics: PyTree,
        alpha: Array,
        obs: Obs,
        key: Key,
        for_actor: bool = False,
    ) -> tuple[Array, Array]:
        """min Q(s, a) - α log π(a | s) `[batch]`, and the mean entropy under each temperature."""
        draw = self.draw(policy, key)
        if draw.probs is None:
            q = self.q_values(critics, obs, draw.floats)
        else:
            q = draw.expectation(self.critic_outputs(critics, obs, draw.floats))
        value = self.actor_value(q) if for_actor else self.pessimistic(q)
        mean_entropy = jnp.stack([entropy.mean() for entropy in draw.entropies]).squeeze()
        return draw.soft(value, alpha), mean_entropy

    def actor_value(self, q: Array) -> Array:
        """`[batch]`: what the actor maximises of the critics' values `q`."""
        return self.pessimistic(q)

    def entropy_target(self, obs: Obs) -> Array:
        """The entropy that each temperature is tuned for, on a batch of `obs`."""
        spaces, targets = self.spaces, []
        if spaces.discrete_dims:
            most = jnp.log(spaces.legal(obs).sum(axis=-1)).sum(axis=-1).mean()
            targets.append(self.target_entropy_share * most)
        if spaces.box:
            targets.append(jnp.asarray(self.target_entropy * spaces.box_dims))
        return jnp.stack(targets).squeeze()

    def with_entropy_between(
        self, state: LearnerState, transition: NStepTransition, key: Key
    ) -> NStepTransition:
        """`transition`, whose reward has α times the entropy at each state between its ends."""
        if (between := transition.between) is None:
            return transition
        draw = self.draw(self.forward(state.params, between.obs), key)
        bonus = draw.soft(jnp.zeros(between.discount.size), jnp.exp(state.training.log_alpha))
        return transition._replace(reward=transition.reward + between.discounted_sum(bonus))

    def td_target(self, state: LearnerState, transition: NStepTransition, key: Key) -> Array:
        """`[batch]`: r + γ times the soft value of `next_obs` under the target critics."""
        training: SACTraining = state.training
        policy, alpha = self.forward(state.params, transition.next_obs), jnp.exp(training.log_alpha)
        value, _ = self.soft_value(policy, training.critics.target, alpha, transition.next_obs, key)
        return transition.bootstrap(value)

    def actor_loss(
        self,
        params: PyTree,
        critics: PyTree,
        alpha: Array,
        transition: NStepTransition,
        weight: Array | None,
        key: Key,
    ) -> tuple[Array, Metrics]:
        """Minus the mean soft value.

        Args:
            params: The actor's.
            critics: A list, with the params of each critic.
            alpha: The temperature.
            transition: The batch, as n-step transitions.
            weight: `[batch]`: importance weights, or None.
            key: For sampling the actions.

        Returns:
            The scalar to minimise, and scalars to log, of which `entropy` tunes the temperature.
        """
        policy = self.actor.forward(params, transition.obs, train=True)
        value, entropy = self.soft_value(
            policy, critics, alpha, transition.obs, key, for_actor=True
        )
        value = value_scale.normalize(critics[0], value)
        return -losses.importance_weighted_mean(value, weight), {"entropy": entropy}

    # The update.

    def learn_critics(
        self,
        state: LearnerState,
        transition: NStepTransition,
        weight: Array | None,
        key: Key,
        step: Step,
    ) -> tuple[Critics, Feedback]:
        """One gradient step of the critics towards `td_target`."""
        target = self.td_target(state, transition, key)
        return self.update_critics(state.training.critics, transition, target, weight, step)

    def learn_actor(
        self,
        state: LearnerState,
        transition: NStepTransition,
        weight: Array | None,
        key: Key,
        step: Step,
    ) -> tuple[LearnerState, Metrics]:
        """One gradient step on `actor_loss`, and one of the temperature."""
        training: SACTraining = state.training
        (loss, metrics), grads = jax.value_and_grad(self.actor_loss, has_aux=True, allow_int=True)(
            state.params,
            training.critics.params,
            jnp.exp(training.log_alpha),
            transition,
            weight,
            key,
        )
        params, opt_state = self.apply_gradients(state.params, training.opt_state, grads, step)
        params = self.actor.update_state(params, transition.obs)
        training = training._replace(opt_state=opt_state)

        if self.tune_alpha:
            # The gradient of log α · (entropy - target entropy) with respect to log α.
            grad = metrics["entropy"] - self.entropy_target(transition.obs)
            log_alpha, alpha_opt_state = self.apply_gradients(
                training.log_alpha, training.alpha_opt_state, grad, step, self.alpha_lr
            )
            training = training._replace(log_alpha=log_alpha, alpha_opt_state=alpha_opt_state)

        metrics = {**metrics, "entropy": metrics["entropy"].sum()}
        metrics |= {"actor_loss": loss, "actor_grad_norm": grad_norm(grads)}
        return LearnerState(params, training), metrics

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """One gradient step for the critics and, after every `policy_delay`, one for the actor."""
        transition = self.n_step_transition(batch)
        log_alpha = self.temperature(state.training.log_alpha, transition.reward)
        state = state._replace(training=state.training._replace(log_alpha=log_alpha))
        critic_key, actor_key = jax.random.split(key)
        transition = self.with_entropy_between(state, transition, jax.random.fold_in(key, 2))

        critics, feedback = self.learn_critics(state, transition, batch.weight, critic_key, step)
        state = state._replace(training=state.training._replace(critics=critics))

        def learn_actor() -> tuple[LearnerState, Metrics]:
            return self.learn_actor(state, transition, batch.weight, actor_key, step)

        state, metrics = delayed(self.policy_delay, critics.updates, learn_actor, state)
        return state, feedback.with_metrics(**metrics, alpha=jnp.exp(log_alpha).mean())
