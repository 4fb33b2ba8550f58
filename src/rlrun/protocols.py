"""The contract of every replaceable part, in one place.

A part is a `component`: it holds hyperparameters only. Whatever changes is in a state that its
methods take and return. Observations, actions and transitions come with a leading batch axis.

Each protocol of the second half is optional, and a part implements it by having its members.
"""

from typing import Any, ClassVar, Literal, Protocol, runtime_checkable

import flax.linen as nn
from jax import Array

from rlrun.core.clock import Step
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
from rlrun.spaces.signature import ActionKind as ActionKind
from rlrun.spaces.signature import Spaces

OutputKind = Literal["values", "distribution", "action"]
"""What a learner's `forward` gives to the policy."""
DataKind = Literal["replay", "rollout", "expert", "mixture"]
"""What a buffer's `sample` gives to the learner."""


class Model(Protocol):
    """The layers that a learner builds its networks from."""

    def torso(self, spaces: Spaces) -> nn.Module:
        """A module from a batch of `Obs.value`, and extra input vectors or None, to features."""

    def head(self, width: int, name: str, gain: float = 1.0) -> nn.Module:
        """A dense layer with `width` outputs. `gain` scales its initial weights."""


@runtime_checkable
class Learner(Protocol):
    """An algorithm: its networks, its loss and its update.

    Attributes:
        actions: The kinds of action space that it takes.
        reads: The kinds of buffer that it learns from.
        output: What `forward` gives, which the policy must take.
        needs_log_prob: Whether transitions must hold the log-probability of their action.
    """

    actions: ClassVar[tuple[ActionKind, ...]]
    reads: ClassVar[tuple[DataKind, ...]]
    output: ClassVar[OutputKind]
    needs_log_prob: ClassVar[bool]

    @property
    def window(self) -> int:
        """How many consecutive transitions one sample from a replay holds."""

    def init(self, key: Key) -> LearnerState:
        """The state before the first update."""

    def forward(self, params: PyTree, obs: Obs, key: Key | None = None) -> Any:
        """What the policy acts on. The key is given only when the agent explores."""

    def learn(
        self, state: LearnerState, batch: Batch, key: Key, step: Step
    ) -> tuple[LearnerState, Feedback]:
        """The state after learning from one batch, and the metrics and TD errors of that."""

    def schedules(self, step: Step) -> Metrics:
        """The present value of each schedule, such as the learning rate, for the log."""


class Policy(Protocol):
    """How a learner's output becomes an action.

    Attributes:
        takes: The kind of output that it acts on.
    """

    takes: ClassVar[OutputKind]

    def sample(self, output: Any, mask: Mask, key: Key, step: Step) -> Decision:
        """The exploring action, among the choices that `mask` allows."""

    def predict(self, output: Any, mask: Mask) -> Action:
        """The greedy action, among the choices that `mask` allows."""

    def schedules(self, step: Step) -> Metrics:
        """The present value of each schedule, such as ε, for the log."""


@runtime_checkable
class Buffer(Protocol):
    """A store of transitions.

    Attributes:
        gives: The kind of batch that it samples.
        in_host_memory: Whether its state stays off the accelerator.
    """

    gives: ClassVar[DataKind]
    in_host_memory: ClassVar[bool]

    def init(self, example: Transition) -> PyTree:
        """An empty state. `example` has the shapes and dtypes of one transition of each env."""

    def add(self, state: PyTree, transitions: Transition) -> PyTree:
        """The state with one more transition of each env."""

    def sample(self, state: PyTree, window: int, key: Key, step: Step) -> Batch:
        """A batch of windows of `window` consecutive transitions each."""

    def reprioritize(self, state: PyTree, batch: Batch, feedback: Feedback) -> PyTree:
        """The state after the learner has reported its errors on `batch`."""

    def truncate(self, state: PyTree, envs: Array) -> PyTree:
        """The state with the newest transition of each flagged env marked as truncated."""


class Addon(Protocol):
    """A part that changes each batch before the learner reads it, such as an intrinsic reward."""

    def init(self, key: Key) -> PyTree:
        """Its first state, or None."""

    def rewrite(self, state: PyTree, batch: Batch, step: Step) -> tuple[PyTree, Batch, Metrics]:
        """Its new state, the changed batch, and scalars to log."""


class JaxEnv(Protocol):
    """One env as pure functions, with no batch axis. It neither resets itself nor counts its steps.

    Observations and actions have the form that `spaces` declares.
    """

    @property
    def spaces(self) -> Spaces:
        """Its observation and action spaces."""

    @property
    def max_episode_steps(self) -> int | None:
        """The time limit, which truncates an episode."""

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        """The env's state and the first observation."""

    def step(self, state: PyTree, action: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        """The env's next state, and the outcome of the action."""


# Optional protocols.


@runtime_checkable
class Checkable(Protocol):
    """A part that validates its settings before a run starts."""

    def check(self) -> None:
        """Raise `UsageError` for settings that cannot work."""


@runtime_checkable
class HasDueling(Protocol):
    """A model that can ask for a dueling head on a Q-network."""

    @property
    def dueling(self) -> bool:
        """Whether Q-values are a state value plus advantages."""


@runtime_checkable
class HasDiscount(Protocol):
    """A learner whose discount is also used to normalise rewards. For other learners it is 0.99."""

    @property
    def gamma(self) -> float:
        """The discount factor."""


@runtime_checkable
class HasTemperature(Protocol):
    """A learner whose temperature `policy=eps_softmax` can act with."""

    @property
    def alpha(self) -> float:
        """The temperature, in units of reward."""


@runtime_checkable
class HasStateValue(Protocol):
    """A learner with a state-value critic, which `TrainedAgent.value` calls."""

    def state_value(self, params: PyTree, obs: Obs) -> Array:
        """`[batch]`: V(obs)."""


@runtime_checkable
class Recurrent(Protocol):
    """A learner that can have `model.memory`. The agent keeps a carry for each of its networks."""

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        """The params of each network, by its `carry_name`. The one that acts is `actor`.

        A trained agent has no `state.training`, and then only those in `state.params` are given.
        """


@runtime_checkable
class HasSequenceLength(Protocol):
    """A buffer that sets how many steps the gradient of a network with memory spans."""

    @property
    def sequence_length(self) -> int | None:
        """None: a whole rollout."""


@runtime_checkable
class HasBurnIn(Protocol):
    """A replay that sets the burn-in of a network with memory."""

    @property
    def burn_in(self) -> int:
        """The steps before each sequence, which only bring the stored carry up to date."""


@runtime_checkable
class StoresExtras(Protocol):
    """A policy whose `Decision.extras` are stored, and reach the learner as `window.extras`."""

    def blank_extras(self) -> PyTree:
        """The extras of one env, with no batch axis. The warm-up's random actions store these."""


@runtime_checkable
class UsesExpert(Protocol):
    """A buffer with a field `expert`, which the run fills with the expert's transitions."""

    @property
    def expert(self) -> Any:
        """A full `Ring` of the expert's transitions, or None before they are loaded."""


@runtime_checkable
class HasActionMask(Protocol):
    """A JAX env with `spaces.masked` whose observations do not hold the mask."""

    def action_mask(self, state: PyTree) -> PyTree:
        """One array per action dimension, or those arrays joined. Non-zero means legal."""


@runtime_checkable
class ForTeams(Protocol):
    """A learner for envs with several agents, and for no others."""

    for_teams: ClassVar[bool]


@runtime_checkable
class HasGlobalState(Protocol):
    """A JAX env of several agents whose spaces have a `state`."""

    def global_state(self, state: PyTree) -> PyTree:
        """What a central critic or a mixer reads."""


@runtime_checkable
class HasAlive(Protocol):
    """A JAX env whose agents can be out of action, and still share the episode's rewards."""

    def alive(self, state: PyTree) -> dict[Any, Array]:
        """Whether each agent acts, by its name."""


@runtime_checkable
class HasGoals(Protocol):
    """A JAX env for `buffer=her`, whose Dict observation has `achieved_goal` and `desired_goal`."""

    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """The reward of a step that has achieved one goal while the other was desired."""


@runtime_checkable
class HasGoalTermination(Protocol):
    """A JAX env with goals, whose episodes they can end."""

    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Whether such a step terminates."""


@runtime_checkable
class HasGoalRows(Protocol):
    """A JAX env with goals, whose observation is one Box. Two rows are the achieved and desired."""

    goal_rows: ClassVar[tuple[int, int]]


@runtime_checkable
class Renderable(Protocol):
    """A JAX env that can be rendered, as for `rlrun eval --video`."""

    def render(self, state: PyTree) -> Any:
        """`[height, width, 3]` from 0 to 255, from a state of NumPy arrays. None if it cannot."""


@runtime_checkable
class DrawsPolicy(Protocol):
    """A JAX env with Discrete observations, whose greedy policy `rlrun eval` prints."""

    def draw_policy(self, actions: Any) -> str:
        """A picture in text, from the action for each observation."""


@runtime_checkable
class HasGymnasiumTwin(Protocol):
    """A JAX env that reimplements one of Gymnasium's, which `env.manager=base` then steps."""

    twin: ClassVar[str]


@runtime_checkable
class RunsOtherCode(Protocol):
    """A class of rlrun's that calls another library's JAX code, whose traces are not cached."""

    runs_other_code: ClassVar[bool]
