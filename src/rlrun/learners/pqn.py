"""Parallelised Q-learning (Gallici et al. 2025): Q(λ) on fresh rollouts, with no target network."""

from typing import ClassVar

import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Share
from rlrun.core.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.epochs import EpochLearner
from rlrun.models.heads import QNetwork
from rlrun.ops import choices, returns


@component
class PqnLearner(EpochLearner):
    """The value of a whole action is the mean of its heads."""

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)
    output: ClassVar[OutputKind] = "values"
    needs_log_prob: ClassVar[bool] = False
    window: ClassVar[int] = 1

    spaces: Spaces
    model: Model
    gamma: Share
    q_lambda: Share

    def init(self, key: Key) -> LearnerState:
        params = QNetwork(self.model, self.spaces).create(key)
        return LearnerState(params, self.init_moments(params))

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return jnp.asarray(QNetwork(self.model, self.spaces).run(params, obs))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        steps = trees.join_time(batch.window)
        samples = (steps.obs, steps.action, self.goals(state.params, batch).ravel())
        state, metrics = self.fit(state, self.loss, samples, key, step)
        return state, Feedback(metrics)

    def goals(self, params: PyTree, batch: Batch) -> Array:
        next_obs = trees.join_time(batch.window.next_obs)
        values = choices.hide_illegal(self.forward(params, next_obs), self.spaces.legal(next_obs))
        best = values.max(axis=-1).mean(axis=-1).reshape(batch.stored.shape)
        return returns.lambda_returns(batch, best, self.gamma, self.q_lambda)

    def loss(self, params: PyTree, samples: tuple[Obs, Action, Array]) -> tuple[Array, Metrics]:
        obs, action, goals = samples
        values = choices.chosen(self.forward(params, obs), action).mean(axis=-1)
        return optax.l2_loss(values, goals).mean(), {"q": values.mean()}
