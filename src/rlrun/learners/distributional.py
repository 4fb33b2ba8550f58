"""Q-learning of the whole distribution of returns."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Positive
from rlrun.learners.bootstrap import Jump
from rlrun.learners.q import ValueLearner
from rlrun.models.heads import QNetwork
from rlrun.ops import choices, distributional

Atoms = Annotated[int, Meta(ge=2, le=10_000)]


@component
class C51Learner(ValueLearner):
    """Logits over a fixed support (Bellemare et al. 2017).

    Each head learns the distribution of the whole return given its own choice. All heads share one
    goal, the mixture of theirs, as the branches of Tavakoli et al. 2018 do.
    """

    atoms: Atoms
    v_min: float
    v_max: float

    def check(self) -> None:
        if self.v_min >= self.v_max:
            raise UsageError("learner.v_min must be below learner.v_max.")

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces, (self.atoms,))

    @property
    def support(self) -> Array:
        return jnp.linspace(self.v_min, self.v_max, self.atoms)

    def values(self, estimates: Array) -> Array:
        return (jax.nn.softmax(estimates) * self.support).sum(axis=-1)

    def goals(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        probs = jax.nn.softmax(self.best(jump, estimates, picks)).mean(axis=1)
        moved = jump.goal(self.support[None])
        return distributional.project(moved, probs, self.support)[:, None]

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        cross_entropy = -(goals * jax.nn.log_softmax(estimates)).sum(axis=-1).mean(axis=-1)
        # Priorities follow the KL divergence, which unlike the cross-entropy falls to 0.
        entropy = jax.scipy.special.entr(goals[:, 0]).sum(axis=-1)
        return cross_entropy, jnp.maximum(cross_entropy - entropy, 0)


@component
class QuantileLearner(ValueLearner):
    """Dabney et al. 2018. An action's quantiles are the mean of its heads'."""

    atoms: Atoms
    huber_delta: Positive

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces, (self.atoms,))

    def values(self, estimates: Array) -> Array:
        return estimates.mean(axis=-1)

    def goals(self, jump: Jump, estimates: Array, picks: choices.Values) -> Array:
        return jump.goal(self.best(jump, estimates, picks))

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        losses = distributional.quantile_loss(
            estimates.mean(axis=1), goals.mean(axis=1), self.huber_delta
        )
        return losses, losses
