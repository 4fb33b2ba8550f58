"""ε-greedy and ε-softmax, per env and per action dimension."""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import Duration, Fraction, Positive
from rlrun.core.schedules import SCHEDULES
from rlrun.core.types import Action, Decision, Key, Mask, Metrics
from rlrun.ops import choices
from rlrun.ops.distributions import Categorical
from rlrun.protocols import Learner, OutputKind


@component
class EpsGreedy:
    """ε-greedy on Q-values. Each env and each action dimension explores independently.

    Attributes:
        eps_start: The first ε.
        eps_end: The final ε.
        eps_decay_steps: The env steps of the linear decay, or the exponential's time constant.
        schedule: How ε decays: `linear` or `exponential`.
    """

    takes: ClassVar[OutputKind] = "values"

    eps_start: Fraction = 1.0
    eps_end: Fraction = 0.05
    eps_decay_steps: Duration = 20_000
    schedule: Literal["linear", "exponential"] = "linear"

    def sample(self, output: Array, mask: Mask, key: Key, step: Step) -> Decision:
        """With probability ε a random legal choice, and otherwise one from `prefer`.

        Args:
            output: `[batch, dim, choice]`: the Q-values.
            mask: `[batch, dim, choice]`: the legal choices.
            key: For the random choices.
            step: The env step count, which sets ε.

        Returns:
            The action and its log-probability, both `[batch, dim]`.
        """
        eps, (preferred, preferred_probs) = self.eps(step), self.prefer(output, mask, key)
        action = choices.explore(key, preferred, mask, eps)
        probs = choices.explored_probs(preferred_probs, mask, eps)
        return Decision(action, jnp.log(choices.gather(probs, action)))

    def prefer(self, output: Array, mask: Mask, key: Key) -> tuple[Mask, Array]:
        """How a dimension acts when it does not explore: greedily, with ties broken at random.

        Args:
            output: `[batch, dim, choice]`: the Q-values.
            mask: `[batch, dim, choice]`: the legal choices.
            key: For a subclass that samples.

        Returns:
            A mask of the choices to draw uniformly among, and the probability of each choice.
        """
        best = choices.greedy_mask(output, mask)
        return best, choices.uniform_probs(best)

    def predict(self, output: Array, mask: Mask) -> Action:
        """`[batch, dim]`: the choice with the highest `output` among those that `mask` allows."""
        return choices.greedy(output, mask)

    def eps(self, step: Step) -> Array:
        """The value of ε at `step`."""
        return SCHEDULES[self.schedule](self.eps_start, self.eps_end, self.eps_decay_steps, step)

    def schedules(self, step: Step) -> Metrics:
        """The value of ε at `step`, as the metric `eps`."""
        return {"eps": self.eps(step)}


@component
class EpsSoftmax(EpsGreedy):
    """`EpsGreedy`, except that a dimension that does not explore samples softmax(Q / α).

    Attributes:
        learner: The run's learner.
        alpha: The temperature α. None: the learner's `alpha`.
    """

    learner: Learner | None = None
    alpha: Positive | None = None

    def check(self) -> None:
        self.temperature()

    def temperature(self) -> float:
        alpha = getattr(self.learner, "alpha", None) if self.alpha is None else self.alpha
        if alpha is None:
            raise UsageError("policy=eps_softmax needs policy.alpha, as this learner has no alpha.")
        return alpha

    def prefer(self, output: Array, mask: Mask, key: Key) -> tuple[Mask, Array]:
        softmax = Categorical.of(output / self.temperature(), mask)
        drawn = softmax.sample(jax.random.fold_in(key, 0)).action
        return jax.nn.one_hot(drawn, mask.shape[-1], dtype=bool), jnp.exp(softmax.log_probs)
