"""Acting on the learner's own action distribution, to which the mask is already applied."""

from typing import ClassVar

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.types import Action, Decision, Key, Mask, Metrics
from rlrun.ops.distributions import Categorical, Gaussian, Hybrid, SquashedGaussian
from rlrun.protocols import OutputKind

Distribution = Categorical | Gaussian | SquashedGaussian | Hybrid


@component
class Stochastic:
    """Samples the distribution to explore, and takes its mode as the greedy action. No fields."""

    takes: ClassVar[OutputKind] = "distribution"

    def sample(self, output: Distribution, mask: Mask, key: Key, step: Step) -> Decision:
        return output.sample(key)

    def predict(self, output: Distribution, mask: Mask) -> Action:
        return output.mode()

    def schedules(self, step: Step) -> Metrics:
        return {}
