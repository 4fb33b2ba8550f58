"""The gradient step of every neural learner: clip, run the Optax optimiser, apply its updates."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.tree_util import keystr

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError, unknown_name
from rlrun.core.fields import Duration, Fraction, NonNegative, Positive, Steps
from rlrun.core.schedules import linear
from rlrun.core.types import Metrics, PyTree
from rlrun.learners.optimizer_spec import OPTIMIZERS, Optimizer, rate_arguments
from rlrun.networks.state import weights_of, with_weights

LEAST_RESTART = 0.3
"""The least share of the learning rate at which a decay restarts."""

LearningRate = float | Mapping[str, float | None] | None
"""One rate, or one for each top-level entry of the params. None means the learner's `lr`."""


@component
class GradientLearner:
    """The base of a learner or an add-on that trains networks by gradient descent.

    Attributes:
        lr: The learning rate.
        lr_decay_steps: The env steps over which every rate falls linearly. None: no decay.
        lr_warmup_steps: The env steps over which `lr` rises from 0, as a square. A `critic_lr`
            does not, so that the critic learns before the actor commits itself.
        lr_floor: The last rate, as a fraction of the first.
        lr_restarts: The first and the last step of each further decay, as in an extended run.
        adam_eps: The ε of the optimisers `adam`, `adamw` and `rmsprop`.
        max_grad_norm: Gradients are scaled down to this global norm. None: never.
        optimizer: `adam`, `adamw`, `rmsprop` or `sgd`, or with arguments, as in
            `{_target_:adamw,weight_decay:0.01}` or `{_target_:optax.lion}`. A function that makes
            an Optax transformation gets the scheduled rate as `learning_rate` or `lr`, if it lacks
            that argument. A transformation keeps its own rate.
        weight_norm: After each step, scale the weights of each hidden unit to a length of 1. Under
            a batch or layer norm, weights that grow would lower the effective learning rate.
    """

    weights_depend_on: ClassVar[tuple[str, ...]] = ("normalize_value",)

    _: KW_ONLY
    lr: NonNegative = 1e-3
    lr_decay_steps: Duration | None = None
    lr_warmup_steps: Duration | None = None
    lr_floor: Fraction = 0.0
    lr_restarts: tuple[tuple[Steps, Steps], ...] = ()
    adam_eps: Positive = 1e-8
    max_grad_norm: Positive | None = None
    optimizer: Optimizer = "adam"
    weight_norm: bool = False

    def init_optimizer(self, params: PyTree, lr: LearningRate = None) -> PyTree:
        """A new optimiser state for `params`. Give the `lr` that `apply_gradients` will get."""
        return self._transformation(lr, Step.at(0)).init(weights_of(params))

    def apply_gradients(
        self, params: PyTree, opt_state: PyTree, grads: PyTree, step: Step, lr: LearningRate = None
    ) -> tuple[PyTree, PyTree]:
        """Take one gradient step. Model state is left as it is.

        Args:
            params: Any tree of parameters. Each such tree has an optimiser state of its own.
            opt_state: From `init_optimizer`, or from the last call.
            grads: The gradient of the loss, in the form of `params`.
            step: The env step count, for the decay of the learning rate.
            lr: The rate before its decay, if it is not the learner's `lr`.

        Returns:
            The new params and the new optimiser state.
        """
        weights, grads = weights_of(params), weights_of(grads)
        if self.max_grad_norm is not None:
            clip = optax.clip_by_global_norm(self.max_grad_norm)
            grads, _ = clip.update(grads, optax.EmptyState())
        updates, opt_state = self._transformation(lr, step).update(grads, opt_state, weights)
        weights = optax.apply_updates(weights, updates)
        return with_weights(
            params, with_unit_norms(weights) if self.weight_norm else weights
        ), opt_state

    def make_optimizer(self, lr: Array) -> optax.GradientTransformation:
        """The Optax transformation that `optimizer` stands for, at a learning rate."""
        if isinstance(name := self.optimizer, str):
            if name not in OPTIMIZERS:
                raise unknown_name("optimizer", name, OPTIMIZERS)
            return OPTIMIZERS[name](lr, **{} if name == "sgd" else {"eps": self.adam_eps})
        made = self.optimizer
        if callable(made):
            made = made(**dict.fromkeys(rate_arguments(made), lr))
        if not isinstance(made, optax.GradientTransformation):
            raise UsageError(
                f"learner.optimizer must give an Optax transformation, not a {type(made).__name__}."
            )
        return made

    @property
    def sets_learning_rate(self) -> bool:
        """False for an optimiser that has a rate of its own."""
        given = self.optimizer
        return isinstance(given, str) or (callable(given) and bool(rate_arguments(given)))

    def learning_rate(self, step: Step) -> Array:
        """`lr`, after its warm-up and its decay up to `step`."""
        rate = self._decayed(self.lr, step)
        if self.lr_warmup_steps is None:
            return rate
        return rate * linear(0.0, 1.0, self.lr_warmup_steps, step) ** 2

    def schedules(self, step: Step) -> Metrics:
        """The learning rate at `step` as the metric `lr`, unless the optimiser has its own."""
        return {"lr": self.learning_rate(step)} if self.sets_learning_rate else {}

    def _decayed(self, lr: float, step: Step) -> Array:
        rate, floor = jnp.asarray(lr), lr * self.lr_floor
        if self.lr_decay_steps is not None:
            rate = linear(lr, floor, self.lr_decay_steps, step)
        for start, end in self.lr_restarts:
            if start >= end:
                raise UsageError(f"learner.lr_restarts: {start:,} must come before {end:,}.")
            # Where one long decay would be, unless that is too low to learn from.
            first = jnp.maximum(lr * max(1 - start / end, LEAST_RESTART), floor)
            again = linear(first, floor, float(end - start), step, float(start))
            rate = jnp.where(step.reached(start + 1), again, rate)
        return rate

    def _transformation(self, lr: LearningRate, step: Step) -> optax.GradientTransformation:
        if lr is None:
            return self.make_optimizer(self.learning_rate(step))
        if isinstance(lr, Mapping):
            parts = {name: self._transformation(rate, step) for name, rate in lr.items()}
            return optax.partition(parts, {name: name for name in lr})
        if not self.sets_learning_rate:
            raise UsageError(
                "learner.optimizer has a learning rate of its own, so learner.critic_lr and "
                "learner.alpha_lr would have no effect. Leave its learning_rate to the learner."
            )
        return self.make_optimizer(self._decayed(lr, step))


def with_unit_norms(weights: PyTree) -> PyTree:
    """`weights`, with those that lead to each unit of a hidden layer at a length of 1."""

    def project(path: Any, leaf: Array) -> Array:
        is_hidden = re.search(r"hidden_\d+/kernel$", keystr(path, simple=True, separator="/"))
        return leaf / jnp.linalg.norm(leaf, axis=-2, keepdims=True) if is_hidden else leaf

    return jax.tree.map_with_path(project, weights)


def grad_norm(grads: PyTree) -> Array:
    """The global norm of a gradient, before any clipping."""
    return jnp.asarray(optax.tree.norm(weights_of(grads)))
