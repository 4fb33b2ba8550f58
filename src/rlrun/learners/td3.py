"""TD3: twin delayed deterministic policy gradients (Fujimoto et al. 2018). `algo=td3`."""

from dataclasses import KW_ONLY
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, NonNegative, Period
from rlrun.core.record import Record
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition
from rlrun.learners.optimizer import grad_norm
from rlrun.learners.twin_critics import Critics, TwinCriticLearner, delayed
from rlrun.networks import value_scale
from rlrun.networks.heads import ActionNetwork
from rlrun.ops import losses, targets
from rlrun.protocols import OutputKind


class TD3Training(Record):
    critics: Critics
    opt_state: PyTree
    target: PyTree
    """The target actor's params."""


@component
class TD3Learner(TwinCriticLearner):
    """TD3. A variant overrides `td_target`, `critic_loss` or `actor_loss`.

    It also has the fields of `TwinCriticLearner`, `OffPolicyLearner` and `GradientLearner`.

    Attributes:
        policy_delay: The updates of the critics for each update of the actor.
        target_noise: The standard deviation of the noise on the target's action, in [-1, 1].
        target_noise_clip: The largest size of that noise.
    """

    output: ClassVar[OutputKind] = "action"

    _: KW_ONLY
    target_every: Period = 2
    policy_delay: Count = 2
    target_noise: NonNegative = 0.2
    target_noise_clip: NonNegative = 0.5

    # The networks.

    @property
    def actor(self) -> ActionNetwork:
        """The actor's module, from observations to deterministic actions."""
        return ActionNetwork(self.model, self.spaces)

    def init(self, key: Key) -> LearnerState:
        """A new actor and critics from `key`, with their targets and optimiser states."""
        actor_key, critic_key = jax.random.split(key)
        params, critics = self.actor.init_params(actor_key), self.init_critics(critic_key)
        return LearnerState(params, TD3Training(critics, self.init_optimizer(params), params))

    def init_update_count(self) -> Array:
        """0. TD3 always counts its updates, because `policy_delay` needs the count."""
        return jnp.zeros((), jnp.int32)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Action:
        """`[batch, dim]`: the actor's action, in [-1, 1]."""
        return jnp.asarray(self.actor.forward(params, obs))

    # The losses.

    def target_action(self, state: LearnerState, transition: NStepTransition, key: Key) -> Action:
        """`[batch, dim]`: the target actor's action for `next_obs`, plus clipped noise."""
        action = self.forward(state.training.target, transition.next_obs)
        return targets.smooth_action(key, action, self.target_noise, self.target_noise_clip)

    def td_target(self, state: LearnerState, transition: NStepTransition, key: Key) -> Array:
        """`[batch]`: r + γ min Q_target(s', a'), where a' is the `target_action`."""
        training: TD3Training = state.training
        action = self.target_action(state, transition, key)
        next_q = self.q_values(training.critics.target, transition.next_obs, action)
        return transition.bootstrap(next_q.min(axis=0))

    def actor_loss(
        self, params: PyTree, critics: PyTree, transition: NStepTransition, weight: Array | None
    ) -> Array:
        """Minus the first critic's mean value of the actor's actions.

        Args:
            params: The actor's.
            critics: A list, with the params of each critic.
            transition: The batch, as n-step transitions.
            weight: `[batch]`: importance weights, or None.

        Returns:
            The scalar to minimise.
        """
        action = self.actor.forward(params, transition.obs, train=True)
        q = self.q_values(critics[:1], transition.obs, action)[0]
        return -losses.importance_weighted_mean(value_scale.normalize(critics[0], q), weight)

    # The update.

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """One gradient step for the critics and, after every `policy_delay`, one for the actor."""
        training: TD3Training = state.training
        transition = self.n_step_transition(batch)

        target = self.td_target(state, transition, key)
        critics, feedback = self.update_critics(
            training.critics, transition, target, batch.weight, step
        )

        def learn_actor() -> tuple[tuple[PyTree, PyTree], Metrics]:
            gradient = jax.value_and_grad(self.actor_loss, allow_int=True)
            loss, grads = gradient(state.params, critics.params, transition, batch.weight)
            params, opt_state = self.apply_gradients(state.params, training.opt_state, grads, step)
            params = self.actor.update_state(params, transition.obs)
            return (params, opt_state), {"actor_loss": loss, "actor_grad_norm": grad_norm(grads)}

        (params, opt_state), metrics = delayed(
            self.policy_delay, critics.updates, learn_actor, (state.params, training.opt_state)
        )
        feedback = feedback.with_metrics(**metrics)
        target_actor = self.update_target(training.target, params, step, critics.updates)
        return LearnerState(params, TD3Training(critics, opt_state, target_actor)), feedback
