"""How an agent acts, in training, in evaluation, when it is loaded and in an exported file."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.addons.normalizer import Normalizer, ObsMoments
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Precision
from rlrun.core.types import Action, Decision, Key, Mask, Memory, Obs, PyTree
from rlrun.networks.recurrent import ACTOR
from rlrun.ops import sharding
from rlrun.ops.distributions import separated, uniform_action
from rlrun.protocols import Learner, Policy
from rlrun.recurrence import Recurrence
from rlrun.spaces.sets import with_axes
from rlrun.spaces.signature import Spaces

Carry: TypeAlias = Memory | None
"""What an actor keeps from step to step of a batch of episodes. None without `model.memory`."""


class Deployed(NamedTuple):
    """The part of a run's state that acting needs."""

    params: PyTree
    obs_moments: ObsMoments


@component
class Actor:
    """Its callers pass the carry on from one `step` to the next, and never look inside it."""

    spaces: Spaces
    policy: Policy
    learner: Learner
    normalizer: Normalizer
    _: KW_ONLY
    recurrence: Recurrence | None = None
    precision: Precision = "default"
    distinct_keys: bool = True

    def initial_carry(self, count: int, deployed: Deployed | None = None) -> Carry:
        """For `count` new episodes. Given `deployed`, it also serves any critic among those."""
        if self.recurrence is None:
            return None
        names = self.recurrence.networks(deployed.params) if deployed else (ACTOR,)
        return self._for_each_player(self.recurrence.blank(count, tuple(names)))

    def step(
        self,
        deployed: Deployed,
        carry: Carry,
        obs: Obs,
        key: Key | None = None,
        step: Step | None = None,
    ) -> tuple[Action, Carry]:
        """The action, and the carry after it. With a `key` it explores, as at the run's `step`."""
        action = self.decide(deployed, carry, obs, key, step).action
        return action, self.carry_after(deployed, carry, obs, action)

    def with_reward(self, carry: Carry, reward: Any) -> Carry:
        """The carry from `step`, once the env has paid for that action."""
        return carry and carry.with_reward(reward)

    @property
    def reads_reward(self) -> bool:
        return self.recurrence is not None and self.recurrence.model.previous_reward

    def decide(
        self, deployed: Deployed, carry: Carry, obs: Obs, key: Key | None, step: Step | None
    ) -> Decision:
        if key is None or step is None:
            output = self.output(deployed, carry, obs)
            return Decision(self.policy.predict(output, self._legal(obs)))
        output = self.output(deployed, carry, obs, self._other_key(key))
        return self.policy.sample(output, self._legal(obs), key, step)

    def carry_after(
        self, deployed: Deployed, carry: Carry, obs: Obs, action: Action, training: PyTree = None
    ) -> Carry:
        """`training` is the rest of the learner's state, if the carry serves networks in that."""
        if self.recurrence is None:
            return None
        networks = self.recurrence.networks(deployed.params, training)
        with self.matmul_precision():
            after = self.recurrence.step(networks, self.seen(deployed, carry, obs), action)
        if not (players := self.spaces.players):
            return after
        has_moved = _mover(obs)[:, None] == jnp.arange(players)
        return trees.each(
            lambda new, old: jnp.where(with_axes(has_moved, old.ndim), new[:, None], old),
            after,
            carry,
        )

    def of_mover(self, carry: Carry, obs: Obs) -> Carry:
        """In a game each player has a carry of its own, which the others' moves never reach."""
        if not self.spaces.players:
            return carry
        return trees.each(lambda leaf: leaf[np.arange(obs.count), _mover(obs)], carry)

    def output(self, deployed: Deployed, carry: Carry, obs: Obs, key: Key | None = None) -> Any:
        """What the policy acts on, such as Q-values."""
        seen = sharding.shard(self.seen(deployed, carry, obs))
        with self.matmul_precision():
            return self.learner.forward(deployed.params, seen, key)

    def probabilities(self, deployed: Deployed, carry: Carry, obs: Obs) -> Array:
        """`[batch, dim, choice]`: of the learner's distribution, or else of the greedy action."""
        output, legal = self.output(deployed, carry, obs), self._legal(obs)
        if self.learner.output == "distribution":
            return jnp.exp(separated(output)[0].log_probs)
        return 1.0 * (self.policy.predict(output, legal)[..., None] == jnp.arange(legal.shape[-1]))

    def seen(self, deployed: Deployed, carry: Carry, obs: Obs) -> Obs:
        """An env's observation as the networks get it."""
        return self.normalizer.obs(
            deployed.obs_moments, obs._replace(memory=self.of_mover(carry, obs))
        )

    def at_random(self, obs: Obs, key: Key) -> Decision:
        """A uniformly random legal action."""
        return uniform_action(key, self._legal(obs), self.spaces.box_dims)

    def matmul_precision(self) -> AbstractContextManager[Any]:
        """The context in which the networks are traced. `default` leaves JAX's own setting."""
        if self.precision == "default":
            return nullcontext()
        context: AbstractContextManager[Any] = jax.default_matmul_precision(self.precision)
        return context

    def _for_each_player(self, carry: Carry) -> Carry:
        if not (players := self.spaces.players):
            return carry
        return trees.each(lambda leaf: jnp.repeat(leaf[:, None], players, axis=1), carry)

    def _other_key(self, key: Key, index: int = 0) -> Key:
        """A key for a second user of `key`. `fold_in(key, n)` is `split(key, n + 1)[n]`."""
        beyond_any_split = 2**31 * self.distinct_keys
        return jax.random.fold_in(key, np.uint32(beyond_any_split + 2**16 * index + 1))

    def _legal(self, obs: Obs) -> Mask:
        legal = self.spaces.legal(obs)
        return jnp.broadcast_to(legal, (obs.count, *legal.shape[-2:]))


def _mover(obs: Obs) -> Any:
    """A loaded agent serves one seat, and is not told which."""
    return np.zeros(obs.count, int) if obs.player is None else obs.player
