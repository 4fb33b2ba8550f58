"""Where the JAX loop gets its experience: from envs that it steps, or from a dataset."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.agent import Agent
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.metrics import STEP_REPORT
from rlrun.core.streams import Stream
from rlrun.core.types import Metrics
from rlrun.envs.jax.vector import EnvState, JaxVectorEnv
from rlrun.loops import jax_info
from rlrun.loops.common import StepKeys, TrainState, init_train_state, record_step
from rlrun.ops import sharding
from rlrun.system import cache


class State(NamedTuple):
    training: TrainState
    envs: EnvState | None
    info: Metrics
    """The totals of each env's episode so far."""


class Source(Protocol):
    def begin(self, agent: Agent, seed: Array) -> State:
        """The state of a new run."""

    def collect(
        self, agent: Agent, state: State, keys: StepKeys, step: Step
    ) -> tuple[State, Metrics]:
        """The state after one step of every env, and a report."""

    def digest(self) -> str | None:
        """A hash of any foreign code in it, which lets the cache keep a program that calls that."""


@component
class EnvSource:
    env: JaxVectorEnv

    def begin(self, agent: Agent, seed: Array) -> State:
        envs = self.env.reset(Stream.FIRST_RESET.key(seed), agent.num_envs, Step.at(0))
        return State(init_train_state(agent, seed), envs, jax_info.blank(self.env, agent.num_envs))

    def collect(
        self, agent: Agent, state: State, keys: StepKeys, step: Step
    ) -> tuple[State, Metrics]:
        assert state.envs is not None
        obs, end = state.envs.obs, step.after(agent.num_envs)
        own = state.training.agent
        if hasattr(agent.policy, "search"):
            decision = agent.search(own.deployed, jax.vmap(self.env.step_one), state.envs, keys.act)
        else:
            decision = agent.act(own.deployed, own.memory, obs, keys.act, step)
        envs, outcome = self.env.step(state.envs, decision.action, keys.env, end)
        training, report = record_step(agent, state.training, obs, decision, outcome)
        info, ended_info = jax_info.record_step(state.info, outcome)
        return State(training, sharding.shard(envs), info), report | ended_info

    def digest(self) -> str | None:
        if cache.is_own_code(self.env):
            return None
        return cache.digest_of(JaxVectorEnv.reset_and_step, self.env, np.uint32(0))


@component
class DatasetSource:
    """All its steps are in the agent's buffer from the start, so it has nothing to collect."""

    def begin(self, agent: Agent, seed: Array) -> State:
        return State(init_train_state(agent, seed, agent.expert.steps()), None, {})

    def collect(
        self, agent: Agent, state: State, keys: StepKeys, step: Step
    ) -> tuple[State, Metrics]:
        return state, dict.fromkeys(STEP_REPORT, jnp.int32(0))

    def digest(self) -> None:
        return None
