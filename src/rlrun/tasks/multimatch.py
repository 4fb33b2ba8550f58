"""A task with many action dimensions whose best action is known."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, Outcome
from rlrun.spaces.kinds import Choices
from rlrun.spaces.signature import Spaces


@component
class MultiMatch:
    """Each observation shows a random correct choice for every action dimension.

    The reward is the fraction of dimensions that the action matches.
    """

    sizes: Annotated[tuple[Count, ...], Meta(min_length=1)] = (11, 11) + (2,) * 16
    max_episode_steps: Count = 10

    @property
    def spaces(self) -> Spaces:
        return Spaces(Choices.of(self.sizes), Choices.of(self.sizes))

    def reset(self, key: Key) -> tuple[Array, Array]:
        correct = jax.random.randint(key, (len(self.sizes),), 0, jnp.array(self.sizes))
        return correct, correct

    def step(self, state: Array, action: Array, key: Key) -> tuple[Array, Outcome]:
        correct, obs = self.reset(key)
        never = jnp.bool(False)
        return correct, Outcome(obs, (action == state).mean(), terminated=never, truncated=never)
