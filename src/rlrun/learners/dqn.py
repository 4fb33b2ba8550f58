"""DQN (Mnih et al. 2015), with double Q-learning and n-step returns: `algo=dqn` and `mddqn`.

A multi-discrete action has one head of Q-values for each dimension. A Discrete one has one head.
"""

from dataclasses import KW_ONLY
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Fraction, Positive
from rlrun.core.record import Record
from rlrun.core.types import Batch, Feedback, Key, LearnerState, Obs, PyTree
from rlrun.learners.off_policy import NStepTransition, OffPolicyLearner, count_update
from rlrun.learners.optimizer import grad_norm
from rlrun.learners.soft_policy import SoftPolicy
from rlrun.networks import value_scale
from rlrun.networks.heads import QNetwork
from rlrun.networks.recurrent import ACTOR
from rlrun.ops import choices, losses, targets
from rlrun.protocols import ActionKind, OutputKind

TDError = Literal["joint", "per_head"]


class DQNTraining(Record):
    target: PyTree
    opt_state: PyTree
    _: KW_ONLY
    updates: Array | None = None


@component
class DQNLearner(OffPolicyLearner):
    """Deep Q-learning. A variant overrides `td_target` or `td_loss`, as C51 and QR-DQN do.

    It also has the fields of `OffPolicyLearner` and `GradientLearner`.

    Attributes:
        double: The online network selects the next action, and the target network values it.
        td_error: `joint`: one error for the mean of the heads. `per_head`: one for each.
        huber_delta: Where a Huber loss turns linear. None: a squared loss.
        munchausen: The weight α of Munchausen targets (Vieillard et al. 2020), which add
            α τ log π(a | s) to the reward and bootstrap softly. True: 0.9. None or 0: plain ones.
        munchausen_temperature: The τ of those targets. With `normalize_value`, it is normalised.
    """

    actions: ClassVar[tuple[ActionKind, ...]] = ("discrete",)
    output: ClassVar[OutputKind] = "values"

    _: KW_ONLY
    lr_floor: Fraction = 0.02
    double: bool = True
    td_error: TDError = "joint"
    huber_delta: Positive | None = None
    munchausen: bool | Fraction | None = None
    munchausen_temperature: Positive = 0.03

    def __post_init__(self) -> None:
        if isinstance(weight := self.munchausen, int | float):  # And not a traced value.
            object.__setattr__(self, "munchausen", 0.9 if weight is True else weight or None)

    # The network.

    @property
    def network(self) -> QNetwork:
        """The Q-network's module, for both the online and the target params."""
        return QNetwork(self.model, self.spaces, normalize_value=self.normalize_value)

    def init_params(self, key: Key) -> PyTree:
        """New params from `key`."""
        return self.network.init_params(key)

    def init(self, key: Key) -> LearnerState:
        """New params from `key`, with a target network equal to them and an optimiser state."""
        params = self.init_params(key)
        opt_state, updates = self.init_optimizer(params), self.init_update_count()
        return LearnerState(params, DQNTraining(params, opt_state, updates=updates))

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """For `model.memory`: the params of each network that keeps a carry."""
        return {ACTOR: state.params}

    def q_outputs(self, params: PyTree, obs: Obs, key: Key | None, train: bool = False) -> Array:
        """`[batch, dim, choice, *atoms]`: each choice's Q-value, or its distribution of returns."""
        return jnp.asarray(self.network.forward(params, obs, key=key, train=train))

    def expected_q(self, outputs: Array) -> Array:
        """The Q-values that `q_outputs` stand for. A distributional learner takes the mean."""
        return outputs

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> choices.Values:
        """`[batch, dim, choice]`: the Q-values that the policy acts on."""
        return self.expected_q(self.q_outputs(params, obs, key))

    # The loss.

    def td_target(self, transition: NStepTransition, next_q: Array, selector: Array) -> Array:
        """r + γ Q_target(s', argmax Q(s', ·)). No gradient flows through it.

        Args:
            transition: The batch, as n-step transitions.
            next_q: `[batch, dim, choice, *atoms]`: the target network's outputs for `next_obs`.
            selector: `[batch, dim, choice]`: the Q-values that select the next action. They are
                the online network's with `double`, and otherwise the target network's.

        Returns:
            `[batch, dim, *atoms]`: each head's target.
        """
        legal = self.spaces.legal(transition.next_obs)
        return transition.bootstrap(targets.double_q_value(next_q, selector, legal))

    def td_loss(self, q: Array, target: Array) -> tuple[Array, Array]:
        """The squared or Huber loss of the TD error. With `normalize_value`, both come normalised.

        Args:
            q: `[batch, dim, *atoms]`: the online network's outputs for the action taken.
            target: From `td_target`.

        Returns:
            Each sample's loss, and its absolute error for prioritised replay. Both are `[batch]`.
        """
        error = losses.td_error(q, target, joint=self.td_error == "joint")
        return losses.td_loss(error, self.huber_delta).mean(axis=-1), jnp.abs(error).mean(axis=-1)

    def targets(
        self, params: PyTree, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array:
        """`td_target` or, with `munchausen`, `soft_td_target`."""
        bonus = self.munchausen_bonus(target_params, transition, key)
        return self.bootstrap(params, target_params, transition, bonus, key)

    def bootstrap(
        self,
        params: PyTree,
        target_params: PyTree,
        transition: NStepTransition,
        bonus: Array | float,
        key: Key,
    ) -> Array:
        """`targets`, from both networks' outputs for `next_obs`, and a `munchausen_bonus`."""
        target_key, online_key, _ = jax.random.split(key, 3)  # For noisy layers.
        next_q = self.q_outputs(target_params, transition.next_obs, target_key)
        if self.double:
            selector = self.forward(params, transition.next_obs, online_key)
        else:
            selector = self.expected_q(next_q)
        if self.munchausen is None:
            return self.td_target(transition, next_q, selector)
        soft = self.soft_policy(target_params, key)
        policy = soft.over(selector, transition.next_obs)
        bonus += transition.discount[:, None] * soft.temperature * policy.entropy()
        return self.soft_td_target(transition, next_q, jnp.exp(policy.log_probs), bonus)

    def q_taken(self, params: PyTree, transition: NStepTransition, key: Key) -> Array:
        """`[batch, dim, *atoms]`: the online network's outputs for the action taken."""
        outputs = self.q_outputs(params, transition.obs, jax.random.split(key, 3)[2], train=True)
        return choices.gather(outputs, transition.action)

    def loss(
        self,
        params: PyTree,
        transition: NStepTransition,
        target: Array,
        weight: Array | None,
        key: Key,
    ) -> tuple[Array, Feedback]:
        """The mean loss of a batch, and its metrics and errors. `weight` is its importance."""
        q = self.q_taken(params, transition, key)
        sample_losses, errors = self.td_loss(
            value_scale.normalize(params, q), value_scale.normalize(params, target)
        )
        loss = losses.importance_weighted_mean(sample_losses, weight)
        metrics = {"loss": loss, "q": self.expected_q(q).mean()}
        metrics["td_error"] = self.td_error_size(q, target).mean()
        return loss, Feedback(metrics, errors)

    def td_error_size(self, q: Array, target: Array) -> Array:
        """`[batch]`: how far the value of the whole action is from its target, for the log."""
        return jnp.abs((target - q).reshape(len(q), -1).mean(axis=-1))

    # Munchausen targets.

    def value_unit(self, params: PyTree) -> Array | float:
        """The spread of the values: one number or, where they differ in scale, `[dim]`."""
        return value_scale.std(params)

    def soft_policy(self, target_params: PyTree, key: Key) -> SoftPolicy:
        def q_values(obs: Obs) -> Array:
            return self.forward(target_params, obs, jax.random.split(key, 3)[0])

        unit, weight = self.value_unit(target_params), self.munchausen
        temperature = self.munchausen_temperature * unit
        return SoftPolicy(
            self.spaces, q_values, temperature, 0.0 if weight is None else weight, -unit
        )

    def munchausen_bonus(
        self, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array | float:
        """`[batch, dim]`: what `munchausen` adds to the reward."""
        if self.munchausen is None:
            return 0.0
        return self.soft_policy(target_params, key).bonus(transition)

    def soft_td_target(
        self, transition: NStepTransition, next_q: Array, probs: Array, bonus: Array
    ) -> Array:
        """As `td_target`, for a next action drawn by `probs`, plus each head's `bonus`."""
        atoms = range(3, next_q.ndim)
        value = (jnp.expand_dims(probs, atoms) * next_q).sum(axis=2)
        return transition.bootstrap(value) + jnp.expand_dims(bonus, range(2, value.ndim))

    # The update.

    def observe_targets(self, params: PyTree, transition: NStepTransition, target: Array) -> PyTree:
        """`params`, with their scale of values moved towards that of the targets."""
        return value_scale.observe(params, target)

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """One gradient step on `loss`, and then the target network's update if it is due."""
        training: DQNTraining = state.training
        transition = self.n_step_transition(batch)

        target = self.targets(state.params, training.target, transition, key)
        params = self.observe_targets(state.params, transition, target)
        gradient = jax.grad(self.loss, has_aux=True, allow_int=True)
        grads, feedback = gradient(params, transition, target, batch.weight, key)
        params, opt_state = self.apply_gradients(params, training.opt_state, grads, step)
        params = self.network.update_state(params, transition.obs)

        updates = count_update(training.updates)
        target_params = self.update_target(training.target, params, step, updates)
        training = DQNTraining(target_params, opt_state, updates=updates)
        return LearnerState(params, training), feedback.with_metrics(grad_norm=grad_norm(grads))
