"""Off-policy n-step Q(σ) with a control variate (Sutton and Barto 2018, section 7.6)."""

from typing import Annotated, ClassVar, Literal

import jax
import jax.numpy as jnp
import optax
from jax import Array
from msgspec import Meta

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Share
from rlrun.core.protocols import ActionKind, DataKind, Model, OutputKind
from rlrun.core.signature import Spaces
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.models.heads import QNetwork
from rlrun.ops import choices, returns


@component
class QSigmaLearner:
    """Learns the values of an ε-greedy target policy. Each action dimension has its own table."""

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    reads: ClassVar[tuple[DataKind, ...]] = ("rollout",)
    output: ClassVar[OutputKind] = "values"
    needs_log_prob: ClassVar[bool] = True

    spaces: Spaces
    model: Model
    lr: Share
    gamma: Share
    n_step: Annotated[int, Meta(ge=1, le=1000)]
    sigma: Share | Literal["random"]
    target_eps: Share

    @property
    def window(self) -> int:
        return self.n_step

    def init(self, key: Key) -> LearnerState:
        return LearnerState(QNetwork(self.model, self.spaces).create(key), None)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        return jnp.asarray(QNetwork(self.model, self.spaces).run(params, obs))

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        # Every step of the rollout starts a window of its own.
        starts = jnp.arange(batch.stored.shape[1] - self.n_step + 1)
        times = starts[:, None] + jnp.arange(self.n_step)
        batch = trees.join_time(trees.each(lambda leaf: leaf[:, times], batch))
        first, goals = trees.at_time(batch.window, 0), self.goals(state.params, batch, key)

        def loss(params: PyTree) -> Array:
            errors = goals - choices.chosen(self.forward(params, first.obs), first.action)
            return jnp.sum(optax.l2_loss(errors), where=batch.stored[:, :1])

        # For a table, this gradient step is Q(S, A) += lr * (G - Q(S, A)).
        total, grads = jax.value_and_grad(loss)(state.params)
        params = optax.tree.add_scale(state.params, -self.lr, grads)
        return LearnerState(params, None), Feedback({"loss": total / goals.size})

    def goals(self, params: PyTree, batch: Batch, key: Key) -> Array:
        """`[batch, dim]`: the return from the first step of each window."""
        window = batch.window
        assert window.log_prob is not None
        values = self.forward(params, trees.join_time(window.next_obs))
        values = values.reshape(*batch.stored.shape, *values.shape[1:])
        legal = self.spaces.legal(window.next_obs)
        greedy = choices.uniform_probs(choices.best(values, legal))
        target = choices.explored_probs(greedy, legal, self.target_eps)
        # The last step's successor is not in the window. It wraps round, and gets a trace of 0.
        next_action, next_log_prob = (
            jnp.roll(x, -1, axis=1) for x in (window.action, window.log_prob)
        )
        chance = choices.chosen(target, next_action)
        ratio = chance / jnp.exp(next_log_prob)
        sigma = (
            jax.random.bernoulli(key, shape=(*batch.stored.shape, 1))
            if isinstance(self.sigma, str)
            else self.sigma
        )
        return returns.traced_returns(
            window.reward[..., None],
            self.gamma * ~window.terminated[..., None],
            (target * values).sum(axis=-1),
            jnp.where(returns.goes_on(batch)[..., None], sigma * ratio + (1 - sigma) * chance, 0),
            choices.chosen(values, next_action),
        )[:, 0]

    def schedules(self, step: Step) -> Metrics:
        return {}
