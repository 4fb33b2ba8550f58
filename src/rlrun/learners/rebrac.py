"""ReBRAC (Tarasov et al. 2023): TD3 that stays near its data's actions. `algo=rebrac`.

With `critic_penalty=0` it is TD3+BC (Fujimoto and Gu 2021).
"""

from dataclasses import KW_ONLY, replace
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction, NonNegative
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition, Tau
from rlrun.learners.td3 import TD3Learner, TD3Training
from rlrun.networks.team import for_each_agent
from rlrun.ops import losses, returns, teams
from rlrun.protocols import DataKind

LEAST_PENALTY = 0.01
"""The actor's penalty on data that tries many actions in each state."""

BROAD_SPREAD = 0.3
"""The spread from which data counts as such. That of uniformly random actions is 0.5."""


class ReBRACTraining(TD3Training):
    clone: LearnerState
    """An actor that only predicts the data's actions, with its optimiser's state."""


class SarsaTransition(NStepTransition):
    _: KW_ONLY
    next_action: Action
    has_next_action: Array
    """False where the episode or the data ends at `next_obs`."""


@component
class ReBRACLearner(TD3Learner):
    """It also has the fields of `TD3Learner`. Teams are learnt as in IQL.

    Attributes:
        actor_penalty: On the actor's squared distance from the data's action, beside Q in units of
            its mean size. None: the higher, the better the data's actions can be predicted.
        critic_penalty: On the squared distance of the target's action from the data's next, in
            units of the mean reward. 0 is TD3+BC.
    """

    reads: ClassVar[tuple[DataKind, ...]] = ("expert", "replay")
    for_teams: ClassVar[str] = "also"

    _: KW_ONLY
    lr_floor: Fraction = 0.05
    tau: Tau = 0.02
    actor_penalty: NonNegative | None = None
    critic_penalty: NonNegative = 0.01

    @property
    def actor(self) -> Any:
        return for_each_agent(super().actor)

    @property
    def window(self) -> int:
        """One step more than it bootstraps over, for the next action."""
        return self.n_step + 1

    def init(self, key: Key) -> LearnerState:
        state = super().init(key)
        if self.actor_penalty is not None:
            return state
        params = self.actor.init_params(jax.random.split(key, 3)[2])
        clone = LearnerState(params, self.init_optimizer(params))
        return state._replace(training=ReBRACTraining(**vars(state.training), clone=clone))

    def n_step_transition(self, batch: Batch) -> SarsaTransition:
        window, valid = trees.each(lambda leaf: leaf[:, :-1], (batch.window, batch.valid))
        transition = super().n_step_transition(batch._replace(window=window, valid=valid))
        goes_on = returns.episode_continues(batch)[:, :-1].all(axis=1)
        return SarsaTransition(
            **vars(transition), next_action=batch.window.action[:, -1], has_next_action=goes_on
        )

    def distance(self, obs: Obs, action: Action, other: Action) -> Array:
        return ((action - other) ** 2).sum(axis=-1, where=teams.acting_dims(self.spaces, obs))

    def td_target(self, state: LearnerState, transition: NStepTransition, key: Key) -> Array:
        assert isinstance(transition, SarsaTransition)
        action = self.target_action(state, transition, key)
        distance = self.distance(transition.next_obs, action, transition.next_action)
        distance *= transition.has_next_action
        penalty = self.critic_penalty * jnp.abs(transition.reward).mean() * distance
        return super().td_target(state, transition, key) - transition.discount * penalty

    def actor_loss(
        self, params: PyTree, critics: PyTree, transition: NStepTransition, weight: Array | None
    ) -> Array:
        action = self.actor.forward(params, transition.obs, train=True)
        q = self.pessimistic(self.q_values(critics, transition.obs, action))
        size = jax.lax.stop_gradient(jnp.abs(q).mean()) + 1e-30
        assert self.actor_penalty is not None
        penalty = self.actor_penalty * self.distance(transition.obs, action, transition.action)
        return losses.importance_weighted_mean(penalty - q / size, weight)

    def learn_clone(
        self, clone: LearnerState, transition: NStepTransition, step: Step
    ) -> tuple[LearnerState, Array]:
        """One step of regression on the data's actions, and their spread: its mean error."""

        def loss(params: PyTree) -> tuple[Array, Array]:
            error = self.actor.forward(params, transition.obs, train=True) - transition.action
            acts = teams.acting_dims(self.spaces, transition.obs)
            return (error**2).mean(where=acts), jnp.abs(error).mean(where=acts)

        grads, spread = jax.grad(loss, has_aux=True, allow_int=True)(clone.params)
        params, opt_state = self.apply_gradients(clone.params, clone.training, grads, step)
        return LearnerState(params, opt_state), spread

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        if self.actor_penalty is not None:
            return super().learn(state, batch, key, step)
        clone, spread = self.learn_clone(state.training.clone, self.n_step_transition(batch), step)
        penalty = penalty_for(spread)
        state, feedback = TD3Learner.learn(
            replace(self, actor_penalty=cast(float, penalty)), state, batch, key, step
        )
        state = state._replace(training=ReBRACTraining(**vars(state.training), clone=clone))
        return state, feedback.with_metrics(actor_penalty=penalty)


def penalty_for(spread: Array) -> Array:
    """The actor's penalty, where the data's actions lie `spread` from those predicted.

    Critics that see one action in each state can only guess the values of the others. So on an
    expert's data the penalty rises until the actor clones.
    """
    return LEAST_PENALTY * jnp.clip(BROAD_SPREAD / spread, 1, 50) ** 3
