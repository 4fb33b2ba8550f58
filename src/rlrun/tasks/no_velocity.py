"""CartPole and Pendulum with their velocities hidden, which only memory can tell."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Box
from rlrun.spaces.signature import Spaces
from rlrun.tasks.cartpole import CartPole
from rlrun.tasks.pendulum import Pendulum


class PartlyObserved:
    """The env `whole`, of whose observation only the entries `shown` are seen."""

    whole: ClassVar[Any]
    shown: ClassVar[tuple[int, ...]]

    @property
    def spaces(self) -> Spaces:
        return Spaces(Box((len(self.shown),)), self.whole.spaces.action)

    def reset(self, key: Key) -> tuple[Array, Array]:
        state, obs = self.whole.reset(key)
        return state, self._hide(obs)

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        state, outcome = self.whole.step(state, action, key)
        return state, outcome._replace(next_obs=self._hide(outcome.next_obs))

    def _hide(self, obs: Array) -> Array:
        return jnp.stack([obs[entry] for entry in self.shown])


@component
class CartPoleNoVelocity(PartlyObserved):
    max_episode_steps: Count = 500
    whole = CartPole()
    shown = (0, 2)


@component
class PendulumNoVelocity(PartlyObserved):
    max_episode_steps: Count = 200
    whole = Pendulum()
    shown = (0, 1)
