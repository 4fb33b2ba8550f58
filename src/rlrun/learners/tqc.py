"""TQC: truncated quantile critics (Kuznetsov et al. 2020). `algo=tqc`.

It is SAC whose critics learn quantiles of the return. Dropping the highest ones from the target
curbs overestimation, in finer steps than the smaller of two values does.
"""

from dataclasses import KW_ONLY, field
from typing import Annotated

import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Positive
from rlrun.core.types import Feedback, PyTree
from rlrun.learners.c51 import Atoms
from rlrun.learners.sac import SACLearner
from rlrun.networks import value_scale
from rlrun.networks.heads import CriticNetwork
from rlrun.ops import losses, targets


@component
class TQCLearner(SACLearner):
    """TQC. It also has the fields of `SACLearner`.

    Attributes:
        critics: How many critics there are.
        atoms: The quantiles of each critic.
        dropped_atoms: How many of the highest quantiles the target drops, for each critic.
        huber_delta: Where the loss turns linear.
    """

    _: KW_ONLY
    critics: Annotated[int, Meta(ge=1, le=100)] = 2
    atoms: Atoms = 25
    dropped_atoms: Annotated[int, Meta(ge=0)] = 2
    huber_delta: Positive = 1.0
    value_bins: None = field(default=None, init=False)

    def check(self) -> None:
        super().check()
        if self.dropped_atoms >= self.atoms:
            raise UsageError("learner.dropped_atoms must be below learner.atoms.")

    @property
    def critic_count(self) -> int:
        return self.critics

    @property
    def critic(self) -> CriticNetwork:
        return super().critic.clone(atoms=(self.atoms,))

    def pessimistic(self, q: Array) -> Array:
        """`[batch, atom]`: the quantiles of all critics together, without the highest."""
        return targets.truncated_quantiles(q, self.critics * self.dropped_atoms)

    def actor_value(self, q: Array) -> Array:
        """`[batch]`: the mean of all quantiles, since they were learnt from truncated targets."""
        return q.mean(axis=(0, -1))

    def td_loss(
        self, critics: PyTree, q: Array, target: Array, weight: Array | None
    ) -> tuple[Array, Feedback]:
        """The quantile Huber loss of `[critic, batch, atom]`, summed over the critics."""
        std = value_scale.std(critics[0])
        samples = jnp.broadcast_to(target, (self.critics, *target.shape))
        each = losses.quantile_huber_loss(q / std, samples / std, self.huber_delta) / self.atoms
        loss = losses.importance_weighted_mean(each.sum(axis=0), weight)
        errors = jnp.abs(target.mean(axis=-1) - q.mean(axis=-1)).mean(axis=0)
        return loss, Feedback(
            {"loss": loss, "q": q.mean(), "td_error": errors.mean()}, errors / std
        )
