"""The gradient step that learners share."""

import jax.numpy as jnp
import optax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Duration, NonNegative, Positive, Share
from rlrun.core.schedules import linear
from rlrun.core.types import Metrics, PyTree


@component
class AdamLearner:
    """Adam with optional gradient clipping and an optional linear decay of the learning rate."""

    lr: NonNegative
    lr_decay_steps: Duration | None
    lr_floor: Share
    adam_eps: Positive
    max_grad_norm: Positive | None

    def learning_rate(self, step: Step) -> Array:
        if self.lr_decay_steps is None:
            return jnp.asarray(self.lr)
        return linear(self.lr, self.lr * self.lr_floor, self.lr_decay_steps, step)

    def schedules(self, step: Step) -> Metrics:
        return {"lr": self.learning_rate(step)}

    def init_moments(self, params: PyTree) -> PyTree:
        return optax.scale_by_adam().init(params)

    def descend(
        self, params: PyTree, moments: PyTree, grads: PyTree, step: Step
    ) -> tuple[PyTree, PyTree]:
        if self.max_grad_norm is not None:
            grads, _ = optax.clip_by_global_norm(self.max_grad_norm).update(
                grads, optax.EmptyState()
            )
        direction, moments = optax.scale_by_adam(eps=self.adam_eps).update(grads, moments)
        return optax.tree.add_scale(params, -self.learning_rate(step), direction), moments
