"""The JAX loop: acting, stepping JAX envs, storing and learning, all in one compiled program."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.agent import Actor, Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.metrics import FAULTS
from rlrun.core.packing import Packed
from rlrun.core.streams import Stream
from rlrun.core.types import Key, Metrics
from rlrun.envs.jax.vector import EnvState, JaxVectorEnv
from rlrun.loops.common import PAUSE_EVERY_S, Restore, TrainState, init_train_state, record_step
from rlrun.loops.reports import Reports, pack_metrics
from rlrun.loops.run_batch import RunBatch


class RunSpec(NamedTuple):
    """What may differ between the runs of a batch."""

    agent: Agent
    env: JaxVectorEnv
    seed: Any


class State(NamedTuple):
    training: TrainState
    envs: EnvState


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class IterationLimit:
    """The most iterations in one call of the compiled program."""

    iterations: int


def initial_state(run: RunSpec) -> State:
    envs = run.env.reset(Stream.FIRST_RESET.key(run.seed), run.agent.num_envs)
    return State(init_train_state(run.agent, run.seed), envs)


def train_chunk(
    limit: IterationLimit, start: Step, count: Array, run: RunSpec, state: State
) -> tuple[State, Packed]:
    """Run `count` iterations. `count` is traced, so chunks of any length share one program."""
    agent, streams = run.agent, (Stream.ACT, Stream.ENV, Stream.UPDATE)

    def keys_at(time: Array) -> Key:
        step = start.after(time * agent.num_envs)
        return jnp.stack([stream.key(run.seed, step) for stream in streams])

    # Derived all at once, which is much cheaper than one by one inside the loop.
    keys = jax.vmap(keys_at)(jnp.arange(limit.iterations * agent.rollout))

    def collect(state: State, time: Array) -> tuple[State, Metrics]:
        obs, step = state.envs.obs, start.after(time * agent.num_envs)
        decision = agent.act(state.training.agent, obs, keys[time, 0], step)
        envs, outcome = run.env.step(state.envs, decision.action, keys[time, 1])
        training, report = record_step(agent, state.training, obs, decision, outcome)
        return State(training, envs), report

    @jax.jit  # Traced once, for its shapes and for the loop.
    def iterate(state: State, index: Array) -> tuple[State, Packed]:
        times = index * agent.rollout + jnp.arange(agent.rollout)
        state, reports = jax.lax.scan(collect, state, times)
        report = {name: x.max() if name in FAULTS else x.sum() for name, x in reports.items()}
        end = start.after(index * agent.iteration_steps).after(agent.iteration_steps)
        updated, metrics = agent.update(state.training.agent, keys[times[-1], 2], end)
        state = State(state.training._replace(agent=updated), state.envs)
        return state, pack_metrics(report | metrics)

    def body(index: Array, carry: tuple[State, Packed]) -> tuple[State, Packed]:
        state, report = iterate(carry[0], index)
        put = jax.lax.dynamic_update_index_in_dim
        return state, trees.each(lambda rows, row: put(rows, row, index, 0), carry[1], report)

    blank = trees.each(jnp.zeros_like, jax.eval_shape(iterate, state, count)[1])
    state, reports = jax.lax.fori_loop(
        0, count, body, (state, trees.repeat(blank, limit.iterations))
    )
    return state, reports


class JaxLoop:
    states: list[State]
    reports: list[Reports]

    def __init__(
        self, batch: RunBatch, runs: Sequence[RunSpec], step: int, restores: Sequence[Restore]
    ) -> None:
        self.batch, self.step, self.agent = batch, step, runs[0].agent
        self.report_steps = self.agent.iteration_steps
        self.runs = batch.stack(runs)
        if restores:
            shapes = jax.eval_shape(initial_state, runs[0])._asdict()
            self.state = batch.stack([State(**restore(shapes)) for restore in restores])
        else:
            self.state = batch.jit(initial_state)(self.runs)
        steps_per_env = min(2**10, 2**18 // batch.count, 2**30 // self.agent.num_envs)
        self.limit = IterationLimit(max(steps_per_env // self.agent.rollout, 1))
        self.program = batch.jit(train_chunk, shared=3, donate=(4,))
        self.iterations_per_pause = 1
        self._run(0)  # Compiles.

    def advance(self, until: int) -> None:
        warming_up = self.step + self.report_steps <= self.agent.warmup
        if warming_up:
            until = min(until, self.agent.warmup // self.report_steps * self.report_steps)
        remaining = (until - self.step) // self.report_steps
        count, start_time = (
            min(self.iterations_per_pause, self.limit.iterations, remaining),
            time.perf_counter(),
        )
        self._run(count)
        self.iterations_per_pause = max(
            1, int(count * PAUSE_EVERY_S / (time.perf_counter() - start_time))
        )
        if warming_up and self.step + self.report_steps > self.agent.warmup:
            self.iterations_per_pause = 1  # The warm-up's speed says nothing about learning's.

    def take_reports(self) -> list[Reports]:
        return self.reports

    def actors(self) -> list[Actor]:
        return self.batch.split(self.state.training.agent.actor)

    def snapshot(self, run: int) -> dict[str, Any]:
        self.states = self.states or self.batch.split(self.state)
        return self.states[run]._asdict()

    def _run(self, count: int) -> None:
        self.states = []  # A view of the state would keep it from being donated.
        self.reports = []
        # Only the step count goes to the device, and only the reports come back.
        start_and_count = self.batch.replicate((Step.at(self.step), np.int32(count)))
        self.state, reports = self.program(self.limit, *start_and_count, self.runs, self.state)
        self.reports = [
            trees.each(lambda rows: rows[:count], packed).to_host()
            for packed in self.batch.split(jax.device_get(reports))
        ]
        self.step += count * self.report_steps
