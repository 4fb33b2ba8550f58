"""What learners with a replay share: n-step transitions and target networks."""

from dataclasses import KW_ONLY
from typing import Annotated, ClassVar, Literal

import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction, Period
from rlrun.core.record import Record
from rlrun.core.types import Action, Batch, Obs, PyTree
from rlrun.learners.optimizer import GradientLearner
from rlrun.networks.state import move_towards
from rlrun.ops import control, returns, sequences, targets
from rlrun.protocols import DataKind, Model
from rlrun.spaces.signature import Spaces

NStepCount = Annotated[int, Meta(ge=1, le=1000)]
Tau = Annotated[float, Meta(gt=0, le=1)]


class StepsBetween(Record):
    """The states within n-step transitions, at which a soft return earns the policy's entropy.

    Attributes:
        obs: `[batch * (n - 1)]`: each window's, but for the first and the last.
        discount: `[batch, n - 1]`: γᵏ for the state after k steps, and 0 from the one that the
            transition bootstraps from. For independent learners, `[batch, n - 1, dim]`.
    """

    obs: Obs
    discount: Array

    def discounted_sum(self, bonus: Array) -> Array:
        """`[batch, ...]`, from a `bonus` for each of `obs`."""
        bonus = bonus.reshape(*self.discount.shape[:2], *bonus.shape[1:])
        discount = jnp.expand_dims(self.discount, range(self.discount.ndim, bonus.ndim))
        return jnp.where(discount > 0, discount * bonus, 0).sum(axis=1)


class NStepTransition(Record):
    """A batch of windows, each as one transition from its first step to its last.

    Attributes:
        obs: The first observation.
        action: The first action.
        reward: `[batch]`: the discounted sum of the rewards.
        discount: `[batch]`: γ to the power of the time taken, or 0 after a termination.
        next_obs: The observation to bootstrap from.
        extras: What the policy stored with the first step.
        valid: For independent learners, `[batch, agent]`: who is in the episode.
        between: None for a single step.
    """

    obs: Obs
    action: Action
    reward: Array
    discount: Array
    next_obs: Obs
    _: KW_ONLY
    extras: PyTree = None
    valid: Array | None = None
    between: StepsBetween | None = None

    def bootstrap(self, next_value: Array) -> Array:
        """The TD target `reward + discount * next_value`, for values of `[batch, ...]`."""
        return targets.td_target(self.reward, self.discount, next_value)


@component
class OffPolicyLearner(GradientLearner):
    """The base of DQN, SAC and TD3.

    Attributes:
        spaces: The env's spaces.
        model: What its networks are made of.
        gamma: The discount.
        n_step: The steps before the bootstrap.
        target_every: The period of the target network's update.
        target_unit: What `target_every` counts: env `steps`, or gradient `updates`.
        tau: How far each update moves the target network. 1 copies.
        normalize_value: Learn values in units of their targets' running standard deviation.
    """

    reads: ClassVar[tuple[DataKind, ...]] = ("replay", "mixture")
    needs_log_prob: ClassVar[bool] = False

    spaces: Spaces
    model: Model
    _: KW_ONLY
    gamma: Fraction = 0.99
    n_step: NStepCount = 1
    target_every: Period = 200
    target_unit: Literal["steps", "updates"] = "steps"
    tau: Tau = 1.0
    normalize_value: bool = True

    @property
    def window(self) -> int:
        """The consecutive transitions in one sample, which is `n_step`."""
        return self.n_step

    def n_step_transition(self, batch: Batch) -> NStepTransition:
        """Each window, up to the end of its first episode, as one transition."""
        window, first = batch.window, trees.at_time(batch.window, 0)
        ends = window.terminated, window.truncated
        n_step = returns.n_step(window.reward, *ends, batch.valid, self.gamma, window.duration)
        obs, next_obs = sequences.first_obs(batch), sequences.next_obs(batch, n_step.last)
        transition = NStepTransition(
            obs, first.action, n_step.reward, n_step.discount, next_obs, extras=first.extras
        )
        if self.n_step == 1:
            return transition
        between = StepsBetween(sequences.obs_between(batch), n_step.between)
        return transition._replace(between=between)

    def init_update_count(self) -> Array | None:
        """The initial update count for `update_target`, or None if it counts env steps."""
        return jnp.int32(0) if self.target_unit == "updates" else None

    def update_target(
        self, target: PyTree, params: PyTree, step: Step, updates: Array | None
    ) -> PyTree:
        """Move a target network by `tau`, once for each period that this update completes.

        Args:
            target: The target network's params.
            params: The online network's. Its model state is copied, and not averaged.
            step: The env step count. Its span is the steps that this update accounts for.
            updates: The gradient steps so far, this one included.

        Returns:
            The new target params.
        """
        if self.target_unit == "steps":
            periods = step.crossings(self.target_every)
        else:
            assert updates is not None
            periods = jnp.uint32(updates % self.target_every == 0)
        rate = 1 - (1 - self.tau) ** periods
        return control.cond(periods > 0, lambda: move_towards(target, params, rate), lambda: target)


def count_update(updates: Array | None) -> Array | None:
    return None if updates is None else updates + 1
