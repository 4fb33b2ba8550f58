"""The contract of every replaceable part, in one place.

A part is a `component`: it holds hyperparameters only. Whatever changes is in a state that its
methods take and return. Observations, actions and transitions come with a leading batch axis.

A part need not inherit from its contract. The members under "Optional" count if it has them.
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
    """The layers that a learner builds its networks from. Memory needs a subclass of `Network`.

    Optional:
        dueling: If true, Q-values are a state value plus advantages.
    """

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

    Optional:
        check(): Raises `UsageError` for settings that cannot work. Any part may have it.
        for_teams: True if it takes only envs with several agents, or `also` if it takes both.
        needs_rewards: False if it only reads the observations and actions of a dataset.
        gamma: Its discount, which also normalises rewards. Otherwise that is 0.99.
        alpha: Its temperature in units of reward, with which `policy=eps_softmax` acts.
        state_value(params, obs): `[batch]`: V(obs), for `TrainedAgent.value`.
        network_params(state): The params of each network by its `carry_name`, which lets it have
            `model.memory`. The one that acts is `actor`. A loaded agent has no `state.training`.
        weights_depend_on: The fields whose values a warm start takes over with the weights.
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

    Optional:
        blank_extras(): One env's `Decision.extras`, with no batch axis. They are then stored, and
            reach the learner as `window.extras`. The warm-up's random actions store these. Integers
            are exact up to 2²⁴.
        search(evaluate, move, games, key): In training, a `Decision` from looking ahead in a game.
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

    Optional:
        expert: A field, which the run fills with a `Ring` of the expert's transitions.
        goal_env: A field, which the run fills with the env's goals and what they pay.
        sequence_length: With `model.memory`, the steps that a gradient spans. None: a rollout.
        burn_in: The steps before each replayed sequence, which only bring its carry up to date.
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

    Optional:
        action_mask(state): With `spaces.masked`, one array per action dimension, or those joined.
        joint_action_mask(state): In its place, for a MultiDiscrete action, the legal combinations.
        to_play(state): With `spaces.players`, the number of the player whose observation it gives.
        global_state(state): For a team whose spaces have a `state`, what a central critic reads.
        alive(state): For a team, whether each agent acts, by its name.
        compute_reward(achieved_goal, desired_goal, info): For `buffer=her`, what a step pays.
        compute_terminated(achieved_goal, desired_goal, info): Whether such a step terminates.
        goal_rows: If the observation is one Box, the rows of the achieved and the desired goal.
        render(state): `[height, width, 3]` from 0 to 255, from a state of NumPy arrays.
        draw_policy(actions): A picture in text, from the action for each Discrete observation.
        twin: The id of the Gymnasium env that it reimplements, which `env.manager=base` steps.
        runs_other_code: True if rlrun's class calls another library, whose traces are not cached.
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
