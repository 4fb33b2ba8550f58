"""Prioritised replay (Schaul et al. 2016)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import UniformReplay
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Duration, Fraction, Positive
from rlrun.core.schedules import linear
from rlrun.core.types import Batch, Feedback, Key, Transition
from rlrun.ops import sum_tree


class Prioritized(NamedTuple):
    ring: Ring
    tree: sum_tree.SumTree
    """A leaf for each slot and env."""
    highest: Array
    """The highest priority so far. A new transition gets it, so that it is soon sampled."""

    def places(self, leaves: Array) -> tuple[Array, Array]:
        """The ages and the envs of the transitions at `leaves`."""
        ring = self.ring
        return ring.age(leaves // ring.envs), leaves % ring.envs


@component
class PrioritizedReplay(UniformReplay):
    """Samples each transition in proportion to its priority, (|TD error| + `min_priority`)^α.

    Attributes:
        alpha: The priority exponent α. 0 samples uniformly.
        beta_start: The first value of β, the exponent of the importance weights.
        beta_steps: The env steps over which β rises linearly to 1.
        min_priority: Added to each error, so that every transition can be sampled.
    """

    alpha: Fraction = 0.6
    beta_start: Fraction = 0.4
    beta_steps: Duration = 100_000
    min_priority: Positive = 1e-3

    def init(self, example: Transition) -> Prioritized:
        ring = super().init(example)
        return Prioritized(ring, sum_tree.empty(ring.slots * ring.envs), jnp.float32(1))

    def add(self, state: Prioritized, transitions: Transition) -> Prioritized:
        ring = state.ring.add(transitions)
        # With images, a step may push out two more old transitions than the one it overwrites.
        ages = jnp.array([0, ring.filled, ring.filled + 1] if ring.frames else [0]) % ring.slots
        leaves = ring.slot(ages)[:, None] * ring.envs + jnp.arange(ring.envs)
        kept = jnp.where(ages[:, None] < ring.filled, sum_tree.get(state.tree, leaves), 0)
        priorities = jnp.where(ages[:, None] == 0, state.highest, kept)
        return Prioritized(
            ring, sum_tree.put(state.tree, leaves.ravel(), priorities.ravel()), state.highest
        )

    def sample(self, state: Prioritized, window: int, key: Key, step: Step) -> Batch:
        ring, count = state.ring, self.batch_size
        # Stratified sampling: one draw from each of `count` equal parts of the total priority.
        leaves, priorities = sum_tree.find(
            state.tree, (jnp.arange(count) + jax.random.uniform(key, (count,))) / count
        )
        beta = linear(self.beta_start, 1.0, self.beta_steps, step)
        ages, envs = state.places(leaves)
        batch = ring.windows(ring.starts(ages, window), envs, window)
        return batch._replace(weight=(priorities.min() / priorities) ** beta, indices=leaves)

    def reprioritize(self, state: Prioritized, batch: Batch, feedback: Feedback) -> Prioritized:
        if feedback.errors is None or batch.indices is None:
            raise UsageError("buffer=prioritized needs a learner that reports its errors.")
        priorities = (feedback.errors + self.min_priority) ** self.alpha
        tree = sum_tree.put(state.tree, batch.indices, priorities)
        return Prioritized(state.ring, tree, jnp.maximum(state.highest, priorities.max()))

    def truncate(self, state: Prioritized, envs: Array) -> Prioritized:
        return state._replace(ring=state.ring.truncate(envs))
