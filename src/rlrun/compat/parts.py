"""The released names of `rlrun.parts` that have successors.

Each learner here is its successor with the released method names. The successor's methods call
those, so a plug-in that overrides one is obeyed. The fields are declared again because they were
released as positional arguments.
"""

import inspect
from dataclasses import field
from typing import Any, ClassVar, cast

import optax
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Duration, Fraction, NonNegative, Period, Positive
from rlrun.core.protocols import Model
from rlrun.core.signature import Spaces
from rlrun.core.types import Batch, Key, LearnerState, Obs, PyTree
from rlrun.learners.dqn import DQNLearner, DQNTraining, TDError
from rlrun.learners.off_policy import NStepCount, NStepTransition, Tau
from rlrun.learners.optimizer import GradientLearner, LearningRate
from rlrun.ops import choices, targets

Share = Fraction
Jump = NStepTransition
chosen = choices.gather
hide_illegal = choices.mask_logits


@component
class AdamLearner(GradientLearner):
    """`GradientLearner`, with `init_moments` and `descend` for its two methods."""

    lr: NonNegative
    lr_decay_steps: Duration | None
    lr_floor: Fraction
    adam_eps: Positive
    max_grad_norm: Positive | None

    _has_own_optimizer: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # The name `optimizer` was free, so a plug-in may have a field or a method of that name.
        annotations = inspect.get_annotations(cls)
        if "optimizer" in vars(cls) or "optimizer" in annotations:
            cls._has_own_optimizer = True
            cls.__annotations__ = annotations | {
                "optimizer": annotations.get("optimizer", ClassVar)
            }

    @property
    def _uses_adam(self) -> bool:
        return self._has_own_optimizer or bool(self.optimizer == "adam")

    @property
    def sets_learning_rate(self) -> bool:
        return self._uses_adam or super().sets_learning_rate

    def make_optimizer(self, lr: Array) -> optax.GradientTransformation:
        if not self._uses_adam:
            return super().make_optimizer(lr)
        adam = optax.adam(lr, eps=self.adam_eps)

        def update(grads: PyTree, moments: PyTree, params: PyTree) -> tuple[PyTree, PyTree]:
            updates, (moments, _) = adam.update(grads, (moments, optax.EmptyState()))
            return updates, moments

        # The moments are Adam's bare state, with `count`, `mu` and `nu`.
        return optax.GradientTransformation(lambda params: adam.init(params)[0], update)

    def init_moments(self, params: PyTree) -> PyTree:
        return GradientLearner.init_optimizer(self, params)

    def descend(
        self, params: PyTree, moments: PyTree, grads: PyTree, step: Step
    ) -> tuple[PyTree, PyTree]:
        return GradientLearner.apply_gradients(self, params, moments, grads, step)


@component
class ValueLearner(AdamLearner, DQNLearner):
    """`DQNLearner` for a subclass that writes `goals` (its TD target) and `miss` (its TD loss)."""

    spaces: Spaces
    model: Model
    gamma: Fraction
    n_step: NStepCount
    target_every: Period
    tau: Tau
    double: bool
    td_error: TDError = field(default="joint", init=False)
    huber_delta: Positive | None = field(default=None, init=False)
    normalize_value: bool = field(default=False, init=False)

    def goals(self, jump: Jump, estimates: Array, picks: Array) -> Array:
        raise NotImplementedError

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def best(self, jump: Jump, estimates: Array, picks: Array) -> Array:
        return targets.double_q_value(estimates, picks, self.spaces.legal(jump.next_obs))

    def values(self, estimates: Array) -> Array:
        return estimates

    def estimates(self, params: PyTree, obs: Obs, key: Key | None) -> Array:
        return cast(Array, cast(Any, self.network).run(params, obs, key=key))

    def fold(self, batch: Batch) -> Jump:
        return DQNLearner.n_step_transition(self, batch)

    def follow(self, target: PyTree, params: PyTree, step: Step) -> PyTree:
        if self.target_unit == "updates":
            raise UsageError(
                "learner.target_unit=updates needs update_target, and this learner calls follow."
            )
        return DQNLearner.update_target(self, target, params, step, None)

    # Today's methods, through the released ones.

    def init(self, key: Key) -> LearnerState:
        params = cast(Any, self.network).create(key)
        training = DQNTraining(params, self.init_moments(params), updates=self.init_update_count())
        return LearnerState(params, training)

    def td_target(self, transition: NStepTransition, next_q: Array, selector: Array) -> Array:
        return self.goals(transition, next_q, selector)

    def td_loss(self, q: Array, target: Array) -> tuple[Array, Array]:
        return self.miss(q, target)

    def td_error_size(self, q: Array, target: Array) -> Array:
        return self.miss(q, target)[1]  # Its goals may have any form.

    def expected_q(self, outputs: Array) -> Array:
        return self.values(outputs)

    def q_outputs(self, params: PyTree, obs: Obs, key: Key | None, train: bool = False) -> Array:
        return self.estimates(params, obs, key)

    def n_step_transition(self, batch: Batch) -> NStepTransition:
        return self.fold(batch)

    def apply_gradients(
        self, params: PyTree, opt_state: PyTree, grads: PyTree, step: Step, lr: LearningRate = None
    ) -> tuple[PyTree, PyTree]:
        if lr is None:
            return self.descend(params, opt_state, grads, step)
        return super().apply_gradients(params, opt_state, grads, step, lr)

    def update_target(
        self, target: PyTree, params: PyTree, step: Step, updates: Array | None
    ) -> PyTree:
        if updates is None or type(self).follow is not ValueLearner.follow:
            return self.follow(target, params, step)
        return super().update_target(target, params, step, updates)


@component
class QLearner(ValueLearner):
    """`DQNLearner`, whose TD target is named `goals` and whose TD loss is named `miss`."""

    td_error: TDError
    huber_delta: Positive | None

    def goals(self, jump: Jump, estimates: Array, picks: Array) -> Array:
        return jump.bootstrap(self.best(jump, estimates, picks))

    def miss(self, estimates: Array, goals: Array) -> tuple[Array, Array]:
        return DQNLearner.td_loss(self, estimates, goals)


def refuse_ignored_overrides(learner: object) -> None:
    """A plug-in that moves to `DQNLearner` and keeps a released method would train without it."""
    if isinstance(learner, DQNLearner) and not isinstance(learner, ValueLearner):
        for old, new in (("goals", "td_target"), ("miss", "td_loss")):
            if callable(inspect.getattr_static(learner, old, None)):
                raise UsageError(
                    f"{type(learner).__name__} defines {old}, which DQNLearner never calls. "
                    f"Name it {new}, or inherit from parts.QLearner."
                )
