"""Soft Q-learning (Haarnoja et al. 2017): `algo=sql` and, on `buffer=mixture`, `algo=sqil`."""

from dataclasses import KW_ONLY

from jax import Array

from rlrun.core.component import component
from rlrun.core.fields import Fraction, Period, Positive
from rlrun.core.types import Key, PyTree
from rlrun.learners.dqn import DQNLearner
from rlrun.learners.off_policy import NStepTransition
from rlrun.learners.soft_policy import SoftPolicy
from rlrun.ops import targets


@component
class SoftQLearner(DQNLearner):
    """DQN that bootstraps from α logsumexp(Q / α) in place of max Q.

    Attributes:
        alpha: The temperature, in units of reward. It is also that of Munchausen targets.
    """

    _: KW_ONLY
    lr_floor: Fraction = 0.0
    target_every: Period = 500
    normalize_value: bool = False
    double: bool = False
    alpha: Positive = 0.1

    def soft_policy(self, target_params: PyTree, key: Key) -> SoftPolicy:
        return super().soft_policy(target_params, key)._replace(temperature=self.alpha)

    def td_target(self, transition: NStepTransition, next_q: Array, selector: Array) -> Array:
        legal = self.spaces.legal(transition.next_obs)
        return transition.bootstrap(targets.soft_q_value(next_q, selector, legal, self.alpha))

    def targets(
        self, params: PyTree, target_params: PyTree, transition: NStepTransition, key: Key
    ) -> Array:
        target = super().targets(params, target_params, transition, key)
        if self.munchausen is not None:  # Its bonus has the entropy of the steps between already.
            return target
        return target + self.soft_policy(target_params, key).bonus_between(transition)

    # At this temperature, the Munchausen target bootstraps from the same soft value.
    soft_td_target = DQNLearner.soft_td_target
