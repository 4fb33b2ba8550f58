"""Whether reaching its goal ends an episode, as the real steps show it.

Most goal envs have no `compute_terminated`, and random play before training may never reach a goal.
So the replay keeps the evidence. A step's *shortfall* is how much less `compute_reward` pays for
its goal than for what it achieved, which is 0 at the goal whatever the env's rewards are.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

ENDS_TO_BELIEVE = 8
"""So many terminations nearest to the goal are no coincidence of crashes."""
STEPS_TO_REFUTE = 3
"""More than one, since rounding to float32 can put a step on the wrong side of a goal's edge."""


class GoalEnds(NamedTuple):
    terminated: Array
    """The smallest shortfalls of the steps that terminated, in rising order."""
    went_on: Array
    """The same, of the steps after which the episode went on."""
    largest: Array
    """The largest shortfall of those."""

    @staticmethod
    def empty() -> "GoalEnds":
        none = jnp.full(ENDS_TO_BELIEVE, jnp.inf, jnp.float32)
        return GoalEnds(none, none[:STEPS_TO_REFUTE], jnp.float32(0))

    def add(self, shortfall: Array, terminated: Array, truncated: Array) -> "GoalEnds":
        def smallest(before: Array, among: Array) -> Array:
            return jnp.sort(jnp.append(before, jnp.where(among, shortfall, jnp.inf)))[: len(before)]

        went_on = ~(terminated | truncated)
        return GoalEnds(
            smallest(self.terminated, terminated),
            smallest(self.went_on, went_on),
            jnp.max(shortfall, where=went_on, initial=self.largest),
        )

    def ends(self, shortfall: Array) -> Array:
        """Whether the goal ends steps with these shortfalls."""
        ended, went_on = self.terminated[-1], self.went_on[-1]
        seen_to_end = (ended < went_on) & (shortfall < (ended + went_on) / 2)
        # A reward that jumps at the goal is taken to end the episode, until one goes on from there.
        jumps = jnp.isfinite(went_on) & (went_on > self.largest / 2)
        return seen_to_end | (jumps & (shortfall < went_on / 2))
