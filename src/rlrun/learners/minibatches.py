"""Several epochs over one batch, in shuffled minibatches."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count
from rlrun.core.types import Key, LearnerState, Metrics, PyTree
from rlrun.learners.optimizer import GradientLearner, LearningRate, grad_norm
from rlrun.ops import sequences, sharding
from rlrun.ops.shuffle import permutation
from rlrun.protocols import Model
from rlrun.spaces.signature import Spaces

Loss = Callable[[PyTree, PyTree], tuple[Array, Metrics]]


@component
class MinibatchLearner(GradientLearner):
    """The base of PPO and PQN. Its `state.training` is the optimiser's state.

    Attributes:
        spaces: The env's spaces.
        model: What its networks are made of.
        epochs: The passes over a batch.
        minibatches: The gradient steps in each pass.
    """

    spaces: Spaces
    model: Model
    _: KW_ONLY
    epochs: Count = 4
    minibatches: Count = 4

    def run_epochs(
        self,
        state: LearnerState,
        loss: Loss,
        samples: PyTree,
        key: Key,
        step: Step,
        lr: LearningRate = None,
        sequence_length: int | None = None,
    ) -> tuple[LearnerState, Metrics]:
        """Take `epochs * minibatches` gradient steps on shuffled minibatches.

        Args:
            state: The params and the optimiser state.
            loss: From `(params, minibatch)` to the scalar to minimise and scalars to log.
            samples: A pytree of arrays with one leading axis, to split into minibatches.
            key: For the shuffling.
            step: The env step count, for the decay of the learning rate.
            lr: As for `apply_gradients`.
            sequence_length: The batch's. With one, whole sequences of samples are shuffled.

        Returns:
            The new state, and the metrics averaged over the gradient steps.
        """
        if sequence_length:
            samples = trees.split_time(samples, sequence_length)
        count = len(jax.tree.leaves(samples)[0])
        minibatches = min(self.minibatches, count) if sequence_length else self.minibatches
        size = math.ceil(count / minibatches)

        def shuffled(key: Key) -> Array:
            # If the samples divide unevenly, a few are used twice, so that no minibatch is short.
            return jnp.resize(permutation(key, count), (minibatches, size))

        def update(state: LearnerState, indices: Array | None) -> tuple[LearnerState, Metrics]:
            minibatch = samples if indices is None else trees.each(lambda x: x[indices], samples)
            minibatch = sharding.shard(minibatch)
            if sequence_length:
                minibatch = sequences.of_length(trees.join_time(minibatch), sequence_length)
            gradient = jax.value_and_grad(loss, has_aux=True, allow_int=True)
            (value, metrics), grads = gradient(state.params, minibatch)
            params, opt_state = self.apply_gradients(state.params, state.training, grads, step, lr)
            return LearnerState(params, opt_state), {
                "loss": value,
                "grad_norm": grad_norm(grads),
                **metrics,
            }

        samples = sharding.replicate(samples)  # Once, since each minibatch draws on them all.
        updates, indices = self.epochs * minibatches, None
        if minibatches > 1:
            indices = jax.vmap(shuffled)(jax.random.split(key, self.epochs)).reshape(updates, size)
        state, metrics = jax.lax.scan(update, state, indices, length=updates)
        return state, {**trees.each(jnp.mean, metrics), "updates": jnp.float32(updates)}
