"""Every replaceable part, in one place.

A part is a `component`: it holds hyperparameters only. Whatever changes is in a state that its
methods take and return. Observations, actions and transitions come with a leading batch axis.
A part may also have a method `check()`, which raises `UsageError` for settings that cannot work.
"""

from typing import Any, ClassVar, Literal, Protocol

import flax.linen as nn
from jax import Array

from rlrun.core.clock import Step
from rlrun.core.signature import Spaces
from rlrun.core.types import (
    Action,
    Batch,
    Decision,
    Feedback,
    Key,
    LearnerState,
    Mask,
    Metrics,
    Obs,
    Outcome,
    PyTree,
    Transition,
)

ActionKind = Literal["discrete", "continuous"]
OutputKind = Literal["values", "distribution", "action"]
"""What a learner's `forward` gives to the policy."""
DataKind = Literal["replay", "rollout", "expert", "mixture"]
"""What a buffer's `sample` gives to the learner."""


class Model(Protocol):
    def torso(self, spaces: Spaces) -> nn.Module:
        """A module from a batch of `Obs.value`, and extra input vectors or None, to features."""

    def head(self, width: int, name: str, gain: float = 1.0) -> nn.Module:
        """A dense layer. `gain` scales its initial weights."""


class Learner(Protocol):
    actions: ClassVar[tuple[ActionKind, ...]]
    reads: ClassVar[tuple[DataKind, ...]]
    output: ClassVar[OutputKind]
    needs_log_prob: ClassVar[bool]

    @property
    def window(self) -> int:
        """How many consecutive transitions one sample from a replay holds."""

    def init(self, key: Key) -> LearnerState: ...

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        """What the policy needs. The key is given only when the agent explores."""

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]: ...

    def schedules(self, step: Step) -> Metrics:
        """The present values of what depends on the step alone, for the log."""


class Policy(Protocol):
    takes: ClassVar[OutputKind]

    def sample(self, output: Any, mask: Mask, key: Key, step: Step) -> Decision: ...

    def predict(self, output: Any, mask: Mask) -> Action: ...

    def schedules(self, step: Step) -> Metrics: ...


class Buffer(Protocol):
    gives: ClassVar[DataKind]
    in_host_memory: ClassVar[bool]

    def init(self, example: Transition) -> PyTree: ...

    def add(self, state: PyTree, transitions: Transition) -> PyTree: ...

    def sample(self, state: PyTree, window: int, key: Key, step: Step) -> Batch: ...

    def reprioritize(self, state: PyTree, batch: Batch, feedback: Feedback) -> PyTree: ...

    def truncate(self, state: PyTree, envs: Array) -> PyTree:
        """Mark the newest transition of the flagged envs as the last of its episode."""


class Addon(Protocol):
    def init(self, key: Key) -> PyTree: ...

    def rewrite(self, state: PyTree, batch: Batch, step: Step) -> tuple[PyTree, Batch, Metrics]:
        """Change a batch before the learner reads it."""


class JaxEnv(Protocol):
    """One env as pure functions, with no batch axis. It neither resets itself nor counts its steps.

    Observations and actions have the form that `spaces` declares. If `spaces.masked`, there is also
    a method `action_mask(state)`.
    """

    @property
    def spaces(self) -> Spaces: ...

    @property
    def max_episode_steps(self) -> int | None: ...

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        """The state and the first observation."""

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]: ...
