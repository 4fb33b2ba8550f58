"""Behaviour cloning (Pomerleau 1991): the policy of highest likelihood for an expert's actions."""

from typing import Any, ClassVar

import jax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.optimizer import AdamLearner
from rlrun.models.heads import PolicyNetwork


@component
class Cloning(AdamLearner):
    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous")
    reads: ClassVar[tuple[DataKind, ...]] = ("expert",)
    output: ClassVar[OutputKind] = "distribution"
    needs_log_prob: ClassVar[bool] = False
    window: ClassVar[int] = 1

    spaces: Spaces
    model: Model

    def init(self, key: Key) -> LearnerState:
        params = PolicyNetwork(self.model, self.spaces).create(key)
        return LearnerState(params, self.init_moments(params))

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return PolicyNetwork(self.model, self.spaces).run(params, obs)

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        shown = trees.at_time(batch.window, 0)

        def loss(params: PyTree) -> Array:
            log_probs: Array = self.forward(params, shown.obs).log_prob(shown.action)
            return -log_probs.sum(axis=-1).mean()

        value, grads = jax.value_and_grad(loss)(state.params)
        return LearnerState(*self.descend(*state, grads, step)), Feedback({"loss": value})
