"""Acting by the learner's own distribution, which has the mask in it already."""

from typing import ClassVar

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.protocols import OutputKind
from rlrun.core.types import Action, Decision, Key, Mask, Metrics
from rlrun.ops.distributions import Categorical, Gaussian, SquashedGaussian

Distribution = Categorical | Gaussian | SquashedGaussian


@component
class Stochastic:
    takes: ClassVar[OutputKind] = "distribution"

    def sample(self, output: Distribution, mask: Mask, key: Key, step: Step) -> Decision:
        return output.sample(key)

    def predict(self, output: Distribution, mask: Mask) -> Action:
        return output.mode()

    def schedules(self, step: Step) -> Metrics:
        return {}
