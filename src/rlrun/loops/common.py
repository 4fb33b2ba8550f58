"""What the loops for JAX envs and for Python envs share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.agent import Agent, AgentState
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.streams import Stream, key_of
from rlrun.core.types import Decision, Key, Metrics, Obs, Outcome, PyTree, Transition
from rlrun.loops.reports import Reports, find_faults

PAUSE_EVERY_S = 0.25
"""How often a loop returns, so that the display updates and signals are handled."""

Restore = Callable[[PyTree], PyTree]
"""Fills a tree of shapes from a checkpoint."""


class Loop(Protocol):
    """Trains a batch of one or more runs, which share a step count."""

    step: int
    report_steps: int
    """How many steps one entry of a report covers."""

    def wait_until_compiled(self) -> None: ...

    def advance(self, until: int) -> None:
        """Train towards a step. Returns early about every `PAUSE_EVERY_S`."""

    def take_reports(self) -> list[Reports]:
        """For each run, what happened since the last call, also if `advance` raised."""

    def deployed(self) -> list[Deployed]: ...

    def set_multipliers(self, by_run: Sequence[NDArray[np.float32]]) -> None:
        """Each run's `Agent.multipliers`, from now on."""

    def snapshot(self, run: int) -> dict[str, Any]:
        """One run's whole state. Its arrays are only valid until the next `advance`."""

    def close_envs(self) -> None:
        """After the last `advance`."""


class TrainState(NamedTuple):
    agent: AgentState
    returns: Array
    """`[env]`: the return of the current episode so far."""
    lengths: Array


class StepKeys(NamedTuple):
    """The random keys of the step of all envs that begins at some step count."""

    act: Key
    env: Key
    update: Key


def keys_from(agent: Agent, seed: Array, start: Step, count: int) -> Callable[[Any], StepKeys]:
    """The keys of each of `count` steps. Derived all at once, they cost far less."""
    steps = jax.vmap(start.after)(jnp.arange(count) * agent.num_envs)
    by_stream = trees.each(lambda *x: jnp.stack(x), agent.noise_step(steps), steps, steps)
    streams = np.array([Stream.ACT, Stream.ENV, Stream.UPDATE], np.uint32)
    keys = jax.vmap(jax.vmap(key_of, (None, None, 0)), (0, None, 0), 1)(streams, seed, by_stream)
    return lambda time: StepKeys(*keys[time])


def init_train_state(agent: Agent, seed: Array, dataset: Transition | None = None) -> TrainState:
    returns, lengths = jnp.zeros(agent.num_envs), jnp.zeros(agent.num_envs, jnp.int32)
    return TrainState(agent.init(Stream.MODEL.key(seed), dataset), returns, lengths)


def record_step(
    agent: Agent,
    state: TrainState,
    obs: Obs,
    decision: Decision,
    outcome: Outcome,
    weights: Deployed | None = None,
) -> tuple[TrainState, Metrics]:
    """Store one step of every env, and report the episodes that it ended."""
    ended = outcome.terminated | outcome.truncated
    returns, lengths = state.returns + outcome.reward, state.lengths + 1
    is_episode = ended if outcome.is_reset is None else ended & ~outcome.is_reset
    report = {
        "episodes": is_episode.sum(),
        "return": jnp.where(is_episode, returns, 0).sum(),
        "length": jnp.where(is_episode, lengths, 0).sum(),
        "rewards": ((outcome.agents or outcome).reward != 0).sum(),
        "truncations": (is_episode & ~outcome.terminated).sum(),
        **find_faults(obs, outcome),
    }
    observed = agent.observe(state.agent, Transition.of(obs, decision, outcome), weights)
    return TrainState(observed, jnp.where(ended, 0, returns), jnp.where(ended, 0, lengths)), report
