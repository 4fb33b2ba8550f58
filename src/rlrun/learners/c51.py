"""C51 (Bellemare et al. 2017): DQN with a categorical distribution of returns.

It serves `algo=c51` and, with priorities, dueling heads and noisy layers, `algo=rainbow`.
"""

from dataclasses import KW_ONLY, field, replace
from typing import Annotated, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Fraction, Period
from rlrun.core.types import Feedback, Key, Obs, PyTree
from rlrun.learners.dqn import DQNLearner, TDError
from rlrun.learners.off_policy import NStepTransition
from rlrun.networks.heads import QNetwork
from rlrun.networks.state import Support
from rlrun.ops import losses, targets

Atoms = Annotated[int, Meta(ge=2, le=10_000)]

SUPPORT = "support"
"""The entry of the params that holds their support, unless both of its ends are given."""

TAIL = 0.02
"""The most of a target's mass that is clipped at an end of such a support."""


@component
class C51Learner(DQNLearner):
    """Each head gives logits over `atoms` returns from `v_min` to `v_max`.

    A head learns the distribution of the whole return given its own choice. All heads share one
    target, the mixture of theirs, as the branches of Tavakoli et al. 2018 do.

    Attributes:
        atoms: The points of the support.
        v_min: The lowest of them. None: it follows the discounted returns.
        v_max: The highest of them. None: it follows the discounted returns.
    """

    weights_depend_on: ClassVar[tuple[str, ...]] = ("v_min", "v_max")

    _: KW_ONLY
    lr_floor: Fraction = 0.0
    target_every: Period = 500
    atoms: Atoms = 51
    v_min: float | None = None
    v_max: float | None = None
    # These belong to DQN's loss, and cannot be set for C51.
    td_error: TDError = field(default="joint", init=False)
    huber_delta: float | None = field(default=None, init=False)
    normalize_value: bool = field(default=False, init=False)

    def check(self) -> None:
        if self.v_min is not None and self.v_max is not None and self.v_min >= self.v_max:
            raise UsageError("learner.v_min must be below learner.v_max.")

    @property
    def network(self) -> QNetwork:
        return QNetwork(self.model, self.spaces, (self.atoms,))

    @property
    def support(self) -> Array:
        assert self.v_min is not None and self.v_max is not None
        return jnp.linspace(self.v_min, self.v_max, self.atoms)

    def init_params(self, key: Key) -> PyTree:
        params = super().init_params(key)
        if self.v_min is not None and self.v_max is not None:
            return params
        start = next(end for end in (self.v_min, self.v_max, 0.0) if end is not None)
        return {**params, SUPPORT: Support(*(jnp.float32(x) for x in (start, start, 0)))}

    def on_support(self, params: PyTree) -> Self:
        """This learner, with the `v_min` and `v_max` that `params` have found, if they have any."""
        if not (isinstance(params, dict) and SUPPORT in params):
            return self
        support = jax.lax.stop_gradient(params[SUPPORT])
        return replace(self, v_min=support.low, v_max=support.high)

    def expected_q(self, outputs: Array) -> Array:
        return (jax.nn.softmax(outputs) * self.support).sum(axis=-1)

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Array:
        return self.on_support(params).expected_q(self.q_outputs(params, obs, key))

    # The target.

    def bootstrap(
        self,
        params: PyTree,
        target_params: PyTree,
        transition: NStepTransition,
        bonus: Array | float,
        key: Key,
    ) -> Array:
        learner = self.on_support(target_params)
        return DQNLearner.bootstrap(learner, params, target_params, transition, bonus, key)

    def td_target(self, transition: NStepTransition, next_q: Array, selector: Array) -> Array:
        legal = self.spaces.legal(transition.next_obs)
        probs = jax.nn.softmax(targets.double_q_value(next_q, selector, legal))
        return self.shifted(transition, probs)

    def soft_td_target(
        self, transition: NStepTransition, next_q: Array, probs: Array, bonus: Array
    ) -> Array:
        mixture = (probs[..., None] * jax.nn.softmax(next_q)).sum(axis=2)
        reward = transition.reward + bonus.mean(axis=1)
        return self.shifted(transition._replace(reward=reward), mixture)

    def shifted(self, transition: NStepTransition, probs: Array) -> Array:
        """`[2, batch, atom]`: r + γ times each atom, and its probability by the heads' `probs`."""
        return jnp.stack([transition.bootstrap(self.support[None]), probs.mean(axis=1)])

    def observe_targets(self, params: PyTree, transition: NStepTransition, target: Array) -> PyTree:
        """`params`, with their support widened to hold the targets.

        It gets no margin. A network that has mass at an end would carry that into the next
        targets, and the support would grow without limit.
        """
        if SUPPORT not in params:
            return params
        old, (low, high) = params[SUPPORT], targets.categorical_range(target[0], target[1], TAIL)
        low = jnp.where(old.is_set, jnp.minimum(old.low, low), low)
        high = jnp.where(old.is_set, jnp.maximum(old.high, high), high)
        if self.v_min is not None:
            low, high = jnp.asarray(self.v_min), jnp.maximum(high, self.v_min)
        if self.v_max is not None:
            low, high = jnp.minimum(low, self.v_max), jnp.asarray(self.v_max)
        return {**params, SUPPORT: Support(low, high, jnp.float32(1))}

    # The loss.

    def loss(
        self,
        params: PyTree,
        transition: NStepTransition,
        target: Array,
        weight: Array | None,
        key: Key,
    ) -> tuple[Array, Feedback]:
        """DQN's, once the target is projected on the support of `params`."""
        learner = self.on_support(params)
        support = learner.support
        projected = targets.categorical_projection(target[0], target[1], support)
        # While all targets have been alike, so are all atoms, and none is to be preferred.
        projected = jnp.where(support[0] < support[-1], projected, 1 / self.atoms)
        return DQNLearner.loss(learner, params, transition, projected[:, None], weight, key)

    def td_loss(self, q: Array, target: Array) -> tuple[Array, Array]:
        # Priorities follow the KL divergence, which unlike the cross-entropy falls to 0.
        return losses.categorical_loss(q, target)

    def td_error_size(self, q: Array, target: Array) -> Array:
        return super().td_error_size(self.expected_q(q), target @ self.support)
