"""What learners with a replay and a target network share."""

from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from msgspec import Meta

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Period, Share
from rlrun.core.protocols import DataKind, Model
from rlrun.core.signature import Spaces
from rlrun.core.types import Action, Batch, Obs, PyTree
from rlrun.learners.optimizer import AdamLearner
from rlrun.ops import returns


class Jump(NamedTuple):
    """A window as one long step, whose goal is `reward + discount * V(next_obs)`."""

    obs: Obs
    action: Action
    reward: Array
    discount: Array
    next_obs: Obs

    def goal(self, value: Array) -> Array:
        """From `[batch, ...]` values of `next_obs`."""
        more = tuple(range(1, value.ndim))
        return jnp.expand_dims(self.reward, more) + jnp.expand_dims(self.discount, more) * value


@component
class Bootstrapper(AdamLearner):
    reads: ClassVar[tuple[DataKind, ...]] = ("replay", "mixture")
    needs_log_prob: ClassVar[bool] = False

    spaces: Spaces
    model: Model
    gamma: Share
    n_step: Annotated[int, Meta(ge=1, le=1000)]
    target_every: Period
    tau: Annotated[float, Meta(gt=0, le=1)]

    @property
    def window(self) -> int:
        return self.n_step

    def fold(self, batch: Batch) -> Jump:
        window, first = batch.window, trees.at_time(batch.window, 0)
        reward, discount, last = returns.n_step(
            window.reward, window.terminated, window.truncated, batch.stored, self.gamma
        )
        return Jump(first.obs, first.action, reward, discount, trees.at_time(window.next_obs, last))

    def follow(self, target: PyTree, params: PyTree, step: Step) -> PyTree:
        """Move the target by `tau` once for each period that has ended since the last update."""
        moves = step.crossings(self.target_every)
        share = 1 - (1 - self.tau) ** moves
        return jax.lax.cond(
            moves > 0, lambda: optax.incremental_update(params, target, share), lambda: target
        )


def weighted_mean(losses: Array, batch: Batch) -> Array:
    """Of one loss per window, corrected for how the buffer drew them."""
    return losses.mean() if batch.weight is None else (batch.weight * losses).mean()
