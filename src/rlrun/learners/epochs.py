"""Several passes over one batch, in shuffled minibatches."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, LearnerState, Metrics, PyTree
from rlrun.learners.optimizer import AdamLearner
from rlrun.ops.shuffle import permutation

Loss = Callable[[PyTree, PyTree], tuple[Array, Metrics]]


@component
class EpochLearner(AdamLearner):
    epochs: Count
    minibatches: Count

    def fit(
        self, state: LearnerState, loss: Loss, samples: PyTree, key: Key, step: Step
    ) -> tuple[LearnerState, Metrics]:
        """Descend `loss(params, minibatch)`. `state.training` is the optimiser's moments."""
        count = len(jax.tree.leaves(samples)[0])
        size = math.ceil(count / self.minibatches)

        def shuffled(key: Key) -> Array:
            # If the samples divide unevenly, a few are used twice, so that no minibatch is short.
            return jnp.resize(permutation(key, count), (self.minibatches, size))

        def descend(state: LearnerState, picks: Array | None) -> tuple[LearnerState, Metrics]:
            minibatch = samples if picks is None else trees.each(lambda leaf: leaf[picks], samples)
            (value, metrics), grads = jax.value_and_grad(loss, has_aux=True)(
                state.params, minibatch
            )
            return LearnerState(*self.descend(*state, grads, step)), {"loss": value, **metrics}

        updates, orders = self.epochs * self.minibatches, None
        if self.minibatches > 1:
            orders = jax.vmap(shuffled)(jax.random.split(key, self.epochs)).reshape(updates, size)
        state, metrics = jax.lax.scan(descend, state, orders, length=updates)
        return state, {**trees.each(jnp.mean, metrics), "updates": jnp.float32(updates)}
