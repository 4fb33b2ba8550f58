"""Deep Q-learning (Mnih et al. 2015), with one head of values per action dimension."""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Positive
from rlrun.core.protocols import ActionKind, OutputKind
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.bootstrap import Bootstrapper, Jump, weighted_mean
from rlrun.models.heads import QNetwork
from rlrun.ops import choices
from rlrun.ops.distributions import Categorical


class QTraining(NamedTuple):
    target: PyTree
    moments: PyTree


@component
class ValueLearner(Bootstrapper):
    """The update of the whole family. A member says what its goals are and how it misses them.

    An estimate is what the network gives for one choice: a value, or a distribution of values.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    output: ClassVar[OutputKind] = "values"

    double: bool

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces)

    def values(self, estimates: Array) -> Array:
        """The expected return of each estimate."""
        return estimates

    def goals(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        """Each head's goal, from the target's estimates and the values to pick by, one jump on."""
        raise NotImplementedError

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        """The loss and the size of the error of each window, from `[batch, dim, ...]` of both."""
        raise NotImplementedError

    def init(self, key: Key) -> LearnerState:
        params = self.network.create(key)
        return LearnerState(params, QTraining(params, self.init_moments(params)))

    def estimates(self, params: PyTree, obs: Obs, key: Key | None) -> Array:
        return jnp.asarray(self.network.run(params, obs, key=key))

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return self.values(self.estimates(params, obs, key))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        target, moments = state.training
        grads, feedback = jax.grad(self.loss, has_aux=True)(state.params, target, batch, key)
        params, moments = self.descend(state.params, moments, grads, step)
        return LearnerState(params, QTraining(self.follow(target, params, step), moments)), feedback

    def loss(
        self, params: PyTree, target: PyTree, batch: Batch, key: Key
    ) -> tuple[Array, Feedback]:
        jump, keys = self.fold(batch), jax.random.split(key, 3)
        ahead = self.estimates(target, jump.next_obs, keys[0])
        # Double Q-learning (van Hasselt et al. 2016): one network picks, the other values.
        picks = self.forward(params, jump.next_obs, keys[1]) if self.double else self.values(ahead)
        goals = jax.lax.stop_gradient(self.goals(jump, ahead, picks))
        taken = choices.chosen(self.estimates(params, jump.obs, keys[2]), jump.action)
        losses, errors = self.miss(taken, goals)
        loss = weighted_mean(losses, batch)
        return loss, Feedback({"loss": loss, "q": self.values(taken).mean()}, errors)

    def best(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        """The estimate of each head's best legal choice."""
        return choices.chosen(estimates, choices.greedy(picks, self.spaces.legal(jump.next_obs)))


@component
class QLearner(ValueLearner):
    td_error: Literal["joint", "per_head"]
    huber_delta: Positive | None

    def goals(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        return jump.goal(self.best(jump, estimates, picks))

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        errors = goals - estimates
        if self.td_error == "joint":
            # The value of a whole action is the mean of its heads (Seyde et al. 2023).
            errors = errors.mean(axis=-1, keepdims=True)
        squared = self.huber_delta is None
        losses = (
            optax.l2_loss(errors) if squared else optax.huber_loss(errors, delta=self.huber_delta)
        )
        return losses.mean(axis=-1), jnp.abs(errors).mean(axis=-1)


@component
class SoftQLearner(QLearner):
    """Haarnoja et al. 2017: V = α logsumexp(Q / α) over each head's legal choices."""

    alpha: Positive

    def goals(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        # The value of the picker's softmax plus its entropy, which without `double` is that V.
        softmax = Categorical.of(picks / self.alpha, self.spaces.legal(jump.next_obs))
        expected = (jnp.exp(softmax.log_probs) * estimates).sum(axis=-1)
        return jump.goal(expected + self.alpha * softmax.entropy())
