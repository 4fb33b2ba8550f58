"""The data that passes between envs, buffers, learners and policies.

Env workers import this module, so it names JAX's types without importing JAX.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from jax import Array
else:
    Array = Any

PyTree: TypeAlias = Any
Key: TypeAlias = Array
Metrics: TypeAlias = dict[str, Array]

Action: TypeAlias = Array
"""`[..., dim]`: zero-based choices, or floats whose range in the env is mapped to [-1, 1]."""

Mask: TypeAlias = Array
"""`[..., dim, choice]`: the legal choices. A dimension with fewer choices is padded with False."""


class Obs(NamedTuple):
    value: PyTree
    """An array, or for a Dict or Tuple space a flat dict of arrays."""
    mask: Any = None
    """A `Mask`, or None if the env offers no masks."""


class Decision(NamedTuple):
    action: Action
    log_prob: Array | None = None
    """`[..., dim]`: how likely the acting policy was to take each part of the action."""


class Outcome(NamedTuple):
    """What one step did. `next_obs` is the true successor, also at the end of an episode."""

    next_obs: PyTree
    reward: Array
    terminated: Array
    truncated: Array


class Transition(NamedTuple):
    obs: Obs
    action: Action
    log_prob: Array | None
    next_obs: Obs
    reward: Array
    terminated: Array
    truncated: Array

    @staticmethod
    def of(obs: Obs, decision: Decision, outcome: Outcome) -> "Transition":
        return Transition._make((obs, *decision, *outcome))

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.next_obs, self.reward, self.terminated, self.truncated)


class Batch(NamedTuple):
    """Raw `[batch, time]` windows of one env's steps each. A window may run into a new episode."""

    window: Transition
    stored: Array
    """`[batch, time]`: False where a window reaches past the transitions that exist."""
    weight: Array | None = None
    """`[batch]`: importance weights, from a buffer that does not sample uniformly."""
    origin: Array | None = None
    """`[batch]`: where the windows start, for the buffer's own use."""


class Feedback(NamedTuple):
    metrics: Metrics
    """At least `loss`. A learner that takes several gradient steps counts them in `updates`."""
    errors: Array | None = None
    """`[batch]`: how much there was to learn from each window."""


class LearnerState(NamedTuple):
    params: PyTree
    """All that acting needs."""
    training: PyTree
    """What only learning needs, such as a target network and the optimiser's moments."""
