"""Exploring around a deterministic action."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import NonNegative
from rlrun.core.types import Action, Decision, Key, Mask, Metrics
from rlrun.protocols import OutputKind


@component
class GaussianNoise:
    """Adds Gaussian noise to a deterministic action, and clips the sum to [-1, 1].

    Attributes:
        std: The standard deviation of the noise, for actions scaled to [-1, 1].
    """

    takes: ClassVar[OutputKind] = "action"

    std: NonNegative = 0.1

    def sample(self, output: Action, mask: Mask, key: Key, step: Step) -> Decision:
        return Decision(jnp.clip(output + self.std * jax.random.normal(key, output.shape), -1, 1))

    def predict(self, output: Action, mask: Mask) -> Action:
        return output

    def schedules(self, step: Step) -> Metrics:
        return {}
