"""Implicit Q-learning (Kostrikov et al. 2022), which values only logged actions. `algo=iql`."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction, NonNegative, Period, Positive
from rlrun.core.record import Record
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition, Tau
from rlrun.learners.twin_critics import Critics, TwinCriticLearner
from rlrun.networks import value_scale
from rlrun.networks.heads import SquashedPolicyNetwork, ValueNetwork
from rlrun.networks.recurrent import CRITIC
from rlrun.networks.team import for_each_agent
from rlrun.ops import losses, teams
from rlrun.ops.distributions import combined, separated
from rlrun.protocols import ActionKind, DataKind, OutputKind


class IQLTraining(Record):
    critics: Critics
    opt_state: PyTree
    value: PyTree
    """The params of V."""
    value_opt_state: PyTree


@component
class IQLLearner(TwinCriticLearner):
    """IQL. Its actor and its critics are SAC's, so `algo=sac init.from=RUN` goes on online.

    Each agent of a team has an actor, and the critics value the team's reward and joint action.
    It also has the fields of `TwinCriticLearner`, `OffPolicyLearner` and `GradientLearner`.

    Attributes:
        expectile: V learns this expectile of Q over the data's actions. 0.5 is their mean.
        beta: The inverse temperature of the actor's weights, per mean absolute advantage.
        max_weight: The largest weight of a sample.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous", "hybrid")
    reads: ClassVar[tuple[DataKind, ...]] = ("expert", "replay")
    output: ClassVar[OutputKind] = "distribution"
    for_teams: ClassVar[str] = "also"

    _: KW_ONLY
    lr_floor: Fraction = 0.05
    target_every: Period = 1
    tau: Tau = 0.02
    expectile: Fraction = 0.8
    beta: NonNegative = 3.0
    max_weight: Positive = 100.0

    # The networks.

    @property
    def actor(self) -> Any:
        return for_each_agent(SquashedPolicyNetwork(self.model, self.spaces))

    @property
    def value_network(self) -> ValueNetwork:
        return ValueNetwork(self.model, self.spaces, normalize_value=self.normalize_value)

    def init(self, key: Key) -> LearnerState:
        actor_key, critic_key, value_key = jax.random.split(key, 3)
        params, value = self.actor.init_params(actor_key), self.value_network.init_params(value_key)
        training = IQLTraining(
            critics=self.init_critics(critic_key),
            opt_state=self.init_optimizer(params),
            value=value,
            value_opt_state=self.init_optimizer(value, self.critic_lr),
        )
        return LearnerState(params, training)

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        value = {} if state.training is None else {CRITIC: state.training.value}
        return super().network_params(state) | value

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return self.actor.forward(params, obs)

    # The losses.

    def value_loss(
        self, value: PyTree, obs: Obs, q: Array, weight: Array | None
    ) -> tuple[Array, Array]:
        """The expectile regression of V on the target critics' `q`, and the advantages."""
        advantage = q - self.value_network.forward(value, obs, train=True)
        sample_losses = losses.expectile_loss(advantage / value_scale.std(value), self.expectile)
        return losses.importance_weighted_mean(sample_losses, weight), advantage

    def actor_loss(
        self, params: PyTree, transition: NStepTransition, advantage: Array, weight: Array | None
    ) -> Array:
        """Behaviour cloning, with each action weighted by exp(β · its advantage)."""
        categorical, squashed = separated(self.actor.forward(params, transition.obs, train=True))
        # Only the mean is squashed, since a logged action on a bound has no squashed density.
        gaussian = squashed and squashed.unsquashed._replace(mean=squashed.mode())
        log_probs = combined(categorical, gaussian).log_prob(transition.action)
        log_prob = log_probs.sum(axis=-1, where=teams.acting_dims(self.spaces, transition.obs))
        weights = losses.advantage_weights(advantage, self.beta, self.max_weight)
        return -losses.importance_weighted_mean(weights * log_prob, weight)

    # The update.

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """One gradient step each for V, the actor and the critics."""
        training: IQLTraining = state.training
        transition = self.n_step_transition(batch)

        q = self.q_values(training.critics.target, transition.obs, transition.action).min(axis=0)
        value = value_scale.observe(training.value, q)
        (value_loss, advantage), grads = jax.value_and_grad(
            self.value_loss, has_aux=True, allow_int=True
        )(value, transition.obs, q, batch.weight)
        value, value_opt_state = self.apply_gradients(
            value, training.value_opt_state, grads, step, self.critic_lr
        )
        value = self.value_network.update_state(value, transition.obs)

        gradient = jax.value_and_grad(self.actor_loss, allow_int=True)
        actor_loss, grads = gradient(state.params, transition, advantage, batch.weight)
        params, opt_state = self.apply_gradients(state.params, training.opt_state, grads, step)
        params = self.actor.update_state(params, transition.obs)

        target = transition.bootstrap(self.value_network.forward(value, transition.next_obs))
        critics, feedback = self.update_critics(
            training.critics, transition, target, batch.weight, step
        )

        feedback = feedback.with_metrics(value_loss=value_loss, actor_loss=actor_loss)
        training = IQLTraining(critics, opt_state, value, value_opt_state)
        return LearnerState(params, training), feedback
