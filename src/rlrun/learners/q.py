"""Deep Q-learning (Mnih et al. 2015), with one head of values per action dimension."""

from typing import Annotated, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jaxtyping import Float
from msgspec import Meta

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Period, Positive, Share
from rlrun.core.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.optimizer import AdamLearner
from rlrun.models.heads import QNetwork
from rlrun.ops import choices, returns


class QTraining(NamedTuple):
    target: PyTree
    moments: PyTree


@component
class QLearner(AdamLearner):
    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("replay", "mixture")
    output: ClassVar[OutputKind] = "values"
    needs_log_prob: ClassVar[bool] = False

    spaces: Spaces
    model: Model
    gamma: Share
    n_step: Annotated[int, Meta(ge=1, le=1000)]
    double: bool
    td_error: Literal["joint", "per_head"]
    huber_delta: Positive | None
    target_every: Period
    tau: Annotated[float, Meta(gt=0, le=1)]

    @property
    def window(self) -> int:
        return self.n_step

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces)

    def init(self, key: Key) -> LearnerState:
        params = self.network.init(key, trees.repeat(self.spaces.blank_obs().value, 1))["params"]
        return LearnerState(params, QTraining(params, self.init_moments(params)))

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return jnp.asarray(self.network.apply({"params": params}, obs.value))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        target, moments = state.training
        goals = self.goals(state.params, target, batch)
        grads, feedback = jax.grad(self.loss, has_aux=True)(state.params, batch, goals)
        params, moments = self.descend(state.params, moments, grads, step)
        return LearnerState(params, QTraining(self.follow(target, params, step), moments)), feedback

    def goals(self, params: PyTree, target: PyTree, batch: Batch) -> Float[Array, "batch dim"]:
        """Each head's n-step return, bootstrapped from its own best choice."""
        window = batch.window
        folded = returns.n_step(
            window.reward, window.terminated, window.truncated, batch.stored, self.gamma
        )
        next_obs = trees.at_time(window.next_obs, folded.last)
        values = self.forward(target, next_obs)
        # Double Q-learning (van Hasselt et al. 2016): one network picks, the other values.
        picker = self.forward(params, next_obs) if self.double else values
        best = choices.greedy(picker, self.spaces.legal(next_obs))
        return folded.reward[:, None] + folded.discount[:, None] * choices.chosen(values, best)

    def loss(self, params: PyTree, batch: Batch, goals: Array) -> tuple[Array, Feedback]:
        first = trees.at_time(batch.window, 0)
        values = choices.chosen(self.forward(params, first.obs), first.action)
        errors = goals - values
        if self.td_error == "joint":
            # The value of a whole action is the mean of its heads (Seyde et al. 2023).
            errors = errors.mean(axis=-1, keepdims=True)
        if self.huber_delta is None:
            loss = optax.l2_loss(errors).mean()
        else:
            loss = optax.huber_loss(errors, delta=self.huber_delta).mean()
        return loss, Feedback({"loss": loss, "q": values.mean()}, jnp.abs(errors).mean(axis=-1))

    def follow(self, target: PyTree, params: PyTree, step: Step) -> PyTree:
        """Move the target by `tau` once for each period that has ended since the last update."""
        moves = step.crossings(self.target_every)
        share = 1 - (1 - self.tau) ** moves
        return jax.lax.cond(
            moves > 0, lambda: optax.incremental_update(params, target, share), lambda: target
        )
