"""The data that passes between envs, buffers, learners and policies."""

from dataclasses import KW_ONLY
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core.record import Record

PyTree: TypeAlias = Any
Key: TypeAlias = Array
Metrics: TypeAlias = dict[str, Array]

Action: TypeAlias = Array
"""`[..., dim]`: zero-based choices, then floats whose range in the env is mapped to [-1, 1]."""

Mask: TypeAlias = Array
"""`[..., dim, choice]`: the legal choices. A dimension with fewer choices is padded with False."""


class Memory(Record):
    """What a network with `model.memory` knows of an episode, besides the present observation.

    Attributes:
        carry: For each network by its name, the cell's state before this observation. With fewer
            carries than observations, those are that many sequences, end to end.
        first: `[batch]`: whether it is the first of its episode, where the carry starts anew.
        action: `[batch, dim]`: the previous action, with `model.previous_action`.
        reward: `[batch]`: the previous reward, with `model.previous_reward`.
        history: In place of `carry`: earlier observations, which each network runs through itself.
        index: For each sequence, the row of `history` that it goes on from.
    """

    carry: PyTree
    first: Array
    action: Action | None = None
    reward: Array | None = None
    history: "Obs | None" = None
    index: Any = None

    def with_reward(self, reward: Any) -> "Memory":
        return self if self.reward is None else self._replace(reward=reward)


class Obs(Record):
    """An observation, as an agent sees it.

    Attributes:
        value: An array, or for a Dict or Tuple space a flat dict of arrays.
        mask: The legal choices, or None if the env has no action masks.
        memory: With `model.memory`, what came before it.
        player: In a turn-based game, the number of the player whose it is. No network reads that.
    """

    value: PyTree
    mask: Any = None
    _: KW_ONLY
    memory: Memory | None = None
    player: Any = None

    @property
    def count(self) -> int:
        """The observations in a batch."""
        return len(jax.tree.leaves(self.value)[0])


class Decision(Record):
    """A policy's answer to a batch of observations.

    Attributes:
        action: `[batch, dim]`.
        log_prob: `[batch, dim]`: the log-probability of each part of the action.
        extras: Arrays `[batch, ...]` to store, from a policy that has `blank_extras`.
    """

    action: Action
    log_prob: Array | None = None
    _: KW_ONLY
    extras: PyTree = None


class AgentOutcomes(Record):
    """What one step has brought each agent of a team, as arrays `[..., agent]`.

    Attributes:
        reward: Its own. The team's is the mean of these.
        terminated: Whether it has left for good, or was not in the episode.
        truncated: Whether it was cut short while others may go on.
    """

    reward: Array
    terminated: Array
    truncated: Array


class Outcome(Record):
    """The result of one step of an env.

    Attributes:
        next_obs: The true next observation, also at the end of an episode.
        reward: One number or, from a turn-based JAX game, one for each player.
        terminated: Whether the episode reached a terminal state, whose value is 0.
        truncated: Whether it was cut short, as by a time limit. Its value is still bootstrapped.
        info: Named arrays. Those with no axes are logged, and a NaN leaves this step out.
        agents: For a team or a game, each agent's own outcome. rlrun fills it in.
        costs: `[limit]`: the entries of `info` that have `limits`. rlrun fills it in.
        duration: With `env.duration`, the time that the step took. rlrun fills it in.
        is_reset: For a `VectorEnv` that spends a step on each reset, whether this is such a step.
    """

    next_obs: PyTree
    reward: Array
    terminated: Array
    truncated: Array
    _: KW_ONLY
    info: Metrics | None = None
    agents: AgentOutcomes | None = None
    costs: Array | None = None
    duration: Array | None = None
    is_reset: Array | None = None


class Transition(Record):
    """One step of experience: an observation, the `Decision` on it and the `Outcome` of that.

    `log_prob` is None unless the learner has `needs_log_prob`.
    """

    obs: Obs
    action: Action
    log_prob: Array | None
    next_obs: Obs
    reward: Array
    terminated: Array
    truncated: Array
    _: KW_ONLY
    extras: PyTree = None
    agents: AgentOutcomes | None = None
    costs: Array | None = None
    duration: Array | None = None
    is_reset: Array | None = None

    @staticmethod
    def of(obs: Obs, decision: Decision, outcome: Outcome) -> "Transition":
        """The transition in which `decision` was taken on `obs` and led to `outcome`."""
        return Transition(
            obs=obs,
            action=decision.action,
            log_prob=decision.log_prob,
            next_obs=outcome.next_obs,
            reward=outcome.reward,
            terminated=outcome.terminated,
            truncated=outcome.truncated,
            extras=decision.extras,
            agents=outcome.agents,
            costs=outcome.costs,
            duration=outcome.duration,
            is_reset=outcome.is_reset,
        )

    def discount(self, gamma: float) -> Array:
        """What the next state's value counts: γ to the power of the step's time, or 0 at an end."""
        return jnp.asarray(over_time(gamma, self.duration) * ~self.terminated)

    @property
    def outcome(self) -> Outcome:
        """The next observation, the reward and the two end flags, as an `Outcome`."""
        ends = self.terminated, self.truncated
        optional = {name: vars(self)[name] for name in ("agents", "costs", "duration", "is_reset")}
        return Outcome(self.next_obs, self.reward, *ends, **optional)


def over_time(gamma: float, duration: Array | None) -> Any:
    """The discount of steps that take this long. Without a `duration`, each takes 1."""
    return gamma if duration is None else gamma**duration


class Sequences(Record):
    """The replayed sequences that a batch's windows were cut from.

    Attributes:
        obs: The first observation of each window, as sequences that follow their burn-in.
        history: All steps of the sequences, with their burn-in.
        index: `[batch]`: the row of `history` at which each window starts.
    """

    obs: Obs
    history: Obs
    index: Array


class Batch(Record):
    """What a buffer gives to a learner: windows of consecutive transitions, each from one env.

    Attributes:
        window: Transitions `[batch, time, ...]`. A window may run on into a new episode.
        valid: `[batch, time]`: False where a window reaches past the newest transition.
        weight: `[batch]`: importance weights, from a buffer that does not sample uniformly.
        indices: `[batch]`: where the windows start, for the buffer to update its priorities.
        sequences: With `model.memory`, for a learner that reads n-step transitions.
        sequence_length: With `model.memory`, for one that reads whole windows: the steps that a
            gradient spans, which divide a window.
    """

    window: Transition
    valid: Array
    weight: Array | None = None
    indices: Array | None = None
    _: KW_ONLY
    sequences: Sequences | None = None
    sequence_length: int | None = None


class Feedback(Record):
    """What a learner reports about one batch.

    Attributes:
        metrics: Scalars to log, at least `loss`. A learner that takes several gradient steps on a
            batch counts them in `updates`.
        errors: `[batch]`: the absolute TD error of each window, for prioritised replay.
    """

    metrics: Metrics
    errors: Array | None = None

    def with_metrics(self, **metrics: Array) -> "Feedback":
        return self._replace(metrics={**self.metrics, **metrics})


class LearnerState(Record):
    """All that a learner changes.

    Attributes:
        params: What acting needs.
        training: What only learning needs, such as target networks and optimiser states.
    """

    params: PyTree
    training: PyTree
