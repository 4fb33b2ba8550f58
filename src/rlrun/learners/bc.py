"""Behaviour cloning (Pomerleau 1991): maximum likelihood of an expert's actions. `algo=bc`."""

from typing import Any, ClassVar

import jax
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree, Transition
from rlrun.learners.optimizer import GradientLearner, grad_norm
from rlrun.networks.heads import PolicyNetwork
from rlrun.networks.recurrent import ACTOR
from rlrun.networks.team import for_each_agent
from rlrun.ops import sequences, teams
from rlrun.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.spaces.signature import Spaces


@component
class BCLearner(GradientLearner):
    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete", "continuous", "hybrid")
    reads: ClassVar[tuple[DataKind, ...]] = ("expert",)
    output: ClassVar[OutputKind] = "distribution"
    needs_log_prob: ClassVar[bool] = False
    needs_rewards: ClassVar[bool] = False
    for_teams: ClassVar[str] = "also"
    window: ClassVar[int] = 1

    spaces: Spaces
    model: Model

    @property
    def actor(self) -> Any:
        return for_each_agent(PolicyNetwork(self.model, self.spaces))

    def init(self, key: Key) -> LearnerState:
        params = self.actor.init_params(key)
        return LearnerState(params, self.init_optimizer(params))

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """For `model.memory`: the params of each network that keeps a carry."""
        return {ACTOR: state.params}

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        return self.actor.forward(params, obs)

    def loss(self, params: PyTree, expert: Transition) -> Array:
        """The negative log-likelihood of the expert's actions."""
        policy = self.actor.forward(params, expert.obs, train=True)
        log_probs: Array = policy.log_prob(expert.action)
        return -log_probs.sum(axis=-1, where=teams.acting_dims(self.spaces, expert.obs)).mean()

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        expert = trees.at_time(batch.window, 0)._replace(obs=sequences.first_obs(batch))
        loss, grads = jax.value_and_grad(self.loss, allow_int=True)(state.params, expert)
        params, opt_state = self.apply_gradients(state.params, state.training, grads, step)
        params = self.actor.update_state(params, expert.obs)
        metrics = {"loss": loss, "grad_norm": grad_norm(grads)}
        return LearnerState(params, opt_state), Feedback(metrics)
