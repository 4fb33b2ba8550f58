"""ε-greedy, per env and per action dimension."""

from typing import ClassVar, Literal

import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import Duration, Share
from rlrun.core.protocols import OutputKind
from rlrun.core.schedules import SCHEDULES
from rlrun.core.types import Action, Decision, Key, Mask, Metrics
from rlrun.ops import choices


@component
class EpsGreedy:
    takes: ClassVar[OutputKind] = "values"

    eps_start: Share
    eps_end: Share
    eps_decay_steps: Duration
    schedule: Literal["linear", "exponential"]

    def sample(self, output: Array, mask: Mask, key: Key, step: Step) -> Decision:
        eps = self.eps(step)
        action = choices.explore(key, self.predict(output, mask), mask, eps)
        probs = choices.explored_probs(choices.greedy_probs(output, mask), mask, eps)
        return Decision(action, jnp.log(choices.chosen(probs, action)))

    def predict(self, output: Array, mask: Mask) -> Action:
        return choices.greedy(output, mask)

    def eps(self, step: Step) -> Array:
        return SCHEDULES[self.schedule](self.eps_start, self.eps_end, self.eps_decay_steps, step)

    def schedules(self, step: Step) -> Metrics:
        return {"eps": self.eps(step)}
