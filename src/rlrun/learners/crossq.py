"""CrossQ (Bhatt et al. 2024): SAC with batch norm in place of target networks. `algo=crossq`.

A critic values (s, a) and (s', a') in one batch. Apart, the stored actions and the policy's would
each be normalised by statistics of their own, and their values could not be compared.

`algo=xqc` (Palenicek et al. 2025) adds target critics, weight norm and a categorical value loss.
"""

from dataclasses import KW_ONLY, field
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Count, Period
from rlrun.core.types import Action, Feedback, Key, LearnerState, PyTree
from rlrun.learners.off_policy import NStepTransition, Tau
from rlrun.learners.sac import SACLearner
from rlrun.learners.twin_critics import Critics
from rlrun.networks import value_scale


@component
class CrossQLearner(SACLearner):
    """CrossQ. It has the fields of `SACLearner`, but for the period of the target networks.

    Attributes:
        tau: How far each update moves the target critics. None: there are none.
    """

    _: KW_ONLY
    policy_delay: Count = 3
    target_every: Period = field(default=1, init=False)
    target_unit: Literal["steps", "updates"] = field(default="updates", init=False)
    tau: Tau | None = None  # type: ignore[assignment]

    def init_critics(self, key: Key) -> Critics:
        critics = super().init_critics(key)
        return critics._replace(target=None) if self.tau is None else critics

    def joint_outputs(
        self, critics: PyTree, transition: NStepTransition, next_floats: Action | None
    ) -> tuple[Array, Array, PyTree]:
        """`critic_outputs` for `obs` and for `next_obs`, and the critics with their new state."""
        floats = None
        if next_floats is not None:
            floats = jnp.concatenate([self.spaces.split(transition.action)[1], next_floats])
        both = [transition.obs, transition.next_obs]
        passes = [
            self._critic(n).forward_and_update(each, both, floats) for n, each in enumerate(critics)
        ]
        outputs, next_outputs = jnp.split(jnp.stack([q for q, _ in passes]), 2, axis=1)
        return outputs, next_outputs, [updated for _, updated in passes]

    def learn_critics(
        self,
        state: LearnerState,
        transition: NStepTransition,
        weight: Array | None,
        key: Key,
        step: Step,
    ) -> tuple[Critics, Feedback]:
        """One gradient step, with the TD target from the same pass as the values."""
        critics, alpha = state.training.critics, jnp.exp(state.training.log_alpha)
        draw = self.draw(self.forward(state.params, transition.next_obs), key)

        def loss(params: PyTree) -> tuple[Array, tuple[Feedback, PyTree]]:
            outputs, next_outputs, updated = self.joint_outputs(params, transition, draw.floats)
            if critics.target is not None:
                next_outputs = self.joint_outputs(critics.target, transition, draw.floats)[1]
            next_q = self.as_values(critics.target or params, jax.lax.stop_gradient(next_outputs))
            next_value = self.pessimistic(draw.expectation(next_q))
            target = transition.bootstrap(draw.soft(next_value, alpha))
            # As in SAC, the values' moments take in the target before the loss is measured.
            updated = [value_scale.observe(each, target) for each in updated]
            q = self.chosen(outputs, transition.action)
            if not self.value_bins:
                q = value_scale.denormalize(updated[0], value_scale.normalize(params[0], q))
            loss, feedback = self.td_loss(updated, q, target, weight)
            return loss, (feedback, updated)

        grads, (feedback, updated) = jax.grad(loss, has_aux=True, allow_int=True)(critics.params)
        new, feedback = self.step_critics(critics._replace(params=updated), grads, feedback, step)
        if new.target is not None:
            new = new._replace(target=self.update_target(new.target, new.params, step, new.updates))
        return new, feedback
