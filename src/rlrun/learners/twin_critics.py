"""The critics of SAC and TD3: two Q-networks, whose smaller value curbs overestimation."""

import functools
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from typing import Annotated, ClassVar, Literal, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from msgspec import Meta

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import NonNegative
from rlrun.core.record import Record
from rlrun.core.types import Action, Feedback, Key, LearnerState, Metrics, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition, OffPolicyLearner, Tau, count_update
from rlrun.learners.optimizer import grad_norm
from rlrun.networks import value_scale
from rlrun.networks.heads import CriticNetwork
from rlrun.networks.network import Network, Widths
from rlrun.networks.recurrent import ACTOR, CRITIC
from rlrun.ops import choices, control, losses
from rlrun.protocols import ActionKind

T = TypeVar("T")


class Critics(Record):
    params: PyTree
    """A list, with the params of each critic."""
    target: PyTree
    opt_state: PyTree
    updates: Array | None


@component
class TwinCriticLearner(OffPolicyLearner):
    """Clipped double Q-learning (Fujimoto et al. 2018). `lr` is the actor's learning rate.

    Attributes:
        critic_lr: The critics' learning rate. None: `lr`.
        critic_hidden: The critics' `model.hidden`. None: the actor's.
        value_bins: The critics learn by cross-entropy over so many bins, which reach 5 standard
            deviations of the targets either way. None: by the squared error.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("continuous",)
    weights_depend_on: ClassVar[tuple[str, ...]] = (
        "normalize_value",
        "critic_hidden",
        "value_bins",
    )

    _: KW_ONLY
    target_unit: Literal["steps", "updates"] = "updates"
    tau: Tau = 0.005
    critic_lr: NonNegative | None = None
    critic_hidden: Widths | None = None
    value_bins: Annotated[int, Meta(ge=11, le=10_000)] | None = None

    def check(self) -> None:
        """Raise `UsageError` if the action space is unbounded."""
        if self.spaces.box and not self.spaces.box.bounded:
            raise UsageError(
                f"This algorithm squashes actions into their bounds, and {self.spaces.action} has "
                "none. Give the action space finite bounds, or use algo=onppo."
            )
        if self.critic_hidden is not None and not isinstance(self.model, Network):
            raise UsageError("learner.critic_hidden needs one of rlrun's networks as the model.")
        if self.value_bins and not self.normalize_value:
            raise UsageError("learner.value_bins needs learner.normalize_value=true.")

    @property
    def critic_count(self) -> int:
        """How many critics there are."""
        return 2

    @property
    def critic(self) -> CriticNetwork:
        """The module of each critic, from observations and actions to Q(s, a)."""
        model = self.model
        if self.critic_hidden is not None and isinstance(model, Network):
            model = replace(model, hidden=self.critic_hidden)
        return CriticNetwork(
            model, self.spaces, normalize_value=self.normalize_value, bins=self.value_bins
        )

    def init_critics(self, key: Key) -> Critics:
        """New critics from `key`, with their targets and their optimiser state."""
        action = jnp.zeros(self.spaces.box_dims)
        keys = jax.random.split(key, self.critic_count)
        params = [self.critic.init_params(key, action) for key in keys]
        opt_state = self.init_optimizer(params, self.critic_lr)
        return Critics(params, params, opt_state, self.init_update_count())

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """For `model.memory`: the params of each network that keeps a carry."""
        critics = [] if state.training is None else state.training.critics.params
        return {ACTOR: state.params} | {f"{CRITIC}_{n}": each for n, each in enumerate(critics)}

    def q_values(self, critics: PyTree, obs: Obs, action: Action, train: bool = False) -> Array:
        """`[critic, batch]`: Q(obs, action) under each of a list of critics' params."""
        floats = self.spaces.split(action)[1]
        return self.chosen(self.critic_outputs(critics, obs, floats, train), action)

    def chosen(self, outputs: Array, action: Action) -> Array:
        """`[critic, batch]`: the entries of `critic_outputs` for the choices in `action`."""
        if not self.spaces.discrete_dims:
            return outputs
        # As in DQN, the value of several choices is the mean of their heads.
        return choices.gather(outputs, self.spaces.split(action)[0][None]).mean(axis=2)

    def critic_outputs(
        self, critics: PyTree, obs: Obs, floats: Array | None, train: bool = False
    ) -> Array:
        """`[critic, batch]`, or with choices `[critic, batch, dim, choice]`, given the `floats`."""
        return jnp.stack(
            [
                self._critic(n).forward(each, obs, floats, train=train)
                for n, each in enumerate(critics)
            ]
        )

    def as_values(self, critics: PyTree, outputs: Array) -> Array:
        """Of outputs in training mode, which with `value_bins` are probabilities."""
        return value_scale.mean_of_bins(critics[0], outputs) if self.value_bins else outputs

    def pessimistic(self, q: Array) -> Array:
        """`[batch]`: the smallest of the critics' values `q`."""
        # The gradient of `min` looks for its result among values that XLA may compute again and
        # round otherwise, and is NaN when it finds none.
        smallest: Array = functools.reduce(lambda a, b: jnp.where(a < b, a, b), q)
        return smallest

    def _critic(self, number: int) -> CriticNetwork:
        return self.critic.clone(carry_name=f"{CRITIC}_{number}")

    def critic_loss(
        self, critics: PyTree, transition: NStepTransition, target: Array, weight: Array | None
    ) -> tuple[Array, Feedback]:
        """Half the squared TD error, summed over the critics.

        Args:
            critics: A list, with the params of each critic.
            transition: The batch, as n-step transitions.
            target: `[batch]`: the TD target.
            weight: `[batch]`: importance weights, or None.

        Returns:
            The scalar to minimise, and the metrics and the errors for prioritised replay.
        """
        q = self.q_values(critics, transition.obs, transition.action, train=True)
        return self.td_loss(critics, q, target, weight)

    def td_loss(
        self, critics: PyTree, q: Array, target: Array, weight: Array | None
    ) -> tuple[Array, Feedback]:
        """`critic_loss`, given the critics' outputs `q` in training mode for the actions taken."""
        outputs, q = q, self.as_values(critics, q)
        errors = (target - q) / value_scale.std(critics[0])
        each = losses.td_loss(errors, None)
        if self.value_bins:
            wanted = value_scale.into_bins(critics[0], target, self.value_bins)
            each = -(wanted * jnp.log(outputs + 1e-15)).sum(axis=-1)
        loss = losses.importance_weighted_mean(each.sum(axis=0), weight)
        metrics = {"loss": loss, "q": q.mean(), "td_error": jnp.abs(target - q).mean()}
        return loss, Feedback(metrics, jnp.abs(errors).mean(axis=0))

    def update_critics(
        self,
        critics: Critics,
        transition: NStepTransition,
        target: Array,
        weight: Array | None,
        step: Step,
    ) -> tuple[Critics, Feedback]:
        """One gradient step on `critic_loss`, and then the target critics' update if it is due."""
        params = [value_scale.observe(each, target) for each in critics.params]
        gradient = jax.grad(self.critic_loss, has_aux=True, allow_int=True)
        grads, feedback = gradient(params, transition, target, weight)
        critics, feedback = self.step_critics(
            critics._replace(params=params), grads, feedback, step
        )
        floats = self.spaces.split(transition.action)[1]
        params = [
            self._critic(n).update_state(each, transition.obs, floats)
            for n, each in enumerate(critics.params)
        ]
        target_params = self.update_target(critics.target, params, step, critics.updates)
        return critics._replace(params=params, target=target_params), feedback

    def step_critics(
        self, critics: Critics, grads: PyTree, feedback: Feedback, step: Step
    ) -> tuple[Critics, Feedback]:
        """Apply the critics' gradients, count the update and log the gradients' norm."""
        params, opt_state = self.apply_gradients(
            critics.params, critics.opt_state, grads, step, self.critic_lr
        )
        feedback = feedback.with_metrics(grad_norm=grad_norm(grads))
        return Critics(params, critics.target, opt_state, count_update(critics.updates)), feedback


def delayed(
    delay: int, updates: Array | None, learn: Callable[[], tuple[T, Metrics]], unchanged: T
) -> tuple[T, Metrics]:
    """What `learn` gives at every `delay`-th of the critics' `updates`, and else `unchanged`."""
    if delay == 1:
        return learn()
    assert updates is not None
    blank = jax.tree.map(jnp.zeros_like, jax.jit(learn).eval_shape()[1])
    result, metrics = control.cond(updates % delay == 0, learn, lambda: (unchanged, blank))
    # Weighted, since the log takes the mean over the critics' updates.
    return result, {name: delay * value for name, value in metrics.items()}
