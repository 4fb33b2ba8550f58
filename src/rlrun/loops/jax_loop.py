"""The JAX loop: acting, stepping JAX envs, storing and learning, all in one compiled program."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.metrics import FAULTS
from rlrun.core.packing import Packed
from rlrun.core.types import Metrics
from rlrun.loops.common import PAUSE_EVERY_S, Restore, keys_from
from rlrun.loops.reports import Reports, pack_metrics
from rlrun.loops.run_batch import RunBatch
from rlrun.loops.sources import Source, State
from rlrun.ops import sharding
from rlrun.system import cache

FIXED_CHUNK_STEPS = 32
"""The steps of each env in one call on an accelerator. The host queues calls without waiting."""


class RunSpec(NamedTuple):
    """What may differ between the runs of a batch."""

    agent: Agent
    source: Source
    seed: Any

    def digest(self) -> str | None:
        return self.source.digest() if cache.is_own_code(self.agent) else None


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Chunk:
    """The iterations of one call of the compiled program.

    With `learns=None` the program is told their number and decides whether to learn, so one program
    serves a whole run. A GPU waits for the host at each pass of such a loop. There a program runs
    all its `iterations`, and all of them learn or none does.
    """

    iterations: int
    learns: bool | None = None


def initial_state(run: RunSpec) -> State:
    return run.source.begin(run.agent, run.seed)


def train_chunk(
    chunk: Chunk, start: Step, count: Array, run: RunSpec, state: State
) -> tuple[State, Packed]:
    """Run `count` iterations from `start`. Returns the state, and a report of each iteration."""
    agent = run.agent
    keys_at = keys_from(agent, run.seed, start, chunk.iterations * agent.rollout)

    def collect(state: State, time: Array) -> tuple[State, Metrics]:
        return run.source.collect(agent, state, keys_at(time), start.after(time * agent.num_envs))

    @jax.jit  # Traced once, for its shapes and for the loop.
    def iterate(state: State, index: Array) -> tuple[State, Packed]:
        times = index * agent.rollout + jnp.arange(agent.rollout)
        state, reports = jax.lax.scan(collect, state, times)
        report = {name: x.max() if name in FAULTS else x.sum() for name, x in reports.items()}
        end = start.after(index * agent.iteration_steps).after(agent.iteration_steps)
        key = keys_at(times[-1]).update
        updated, metrics = agent.update(state.training.agent, key, end, chunk.learns)
        state = state._replace(training=state.training._replace(agent=updated))
        return state, pack_metrics(report | metrics)

    def body(index: Array, carry: tuple[State, Packed]) -> tuple[State, Packed]:
        # XLA may unroll a loop of known length. Fusing its passes would change their rounding.
        state = carry[0] if chunk.learns is None else jax.lax.optimization_barrier(carry[0])
        state, report = iterate(state, index)
        put = jax.lax.dynamic_update_index_in_dim
        return state, trees.each(lambda rows, row: put(rows, row, index, 0), carry[1], report)

    state = state._replace(envs=sharding.shard(state.envs))
    blank = trees.each(jnp.zeros_like, jax.eval_shape(iterate, state, count)[1])
    end = count if chunk.learns is None else np.int32(chunk.iterations)
    state, reports = jax.lax.fori_loop(
        np.int32(0), end, body, (state, trees.repeat(blank, chunk.iterations))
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
        digest, self.iterations_per_pause = runs[0].digest(), 1
        if restores:
            shapes = cache.cached_shapes(initial_state, runs[0])._asdict()
            state = self.state = batch.stack([State(**restore(shapes)) for restore in restores])
        else:
            begin = batch.compile(initial_state, self.runs, digest=digest, runs_once=True)
            state = begin.results
        examples = (Step.at(0), np.int32(0), self.runs, state)
        self.programs = {
            chunk: batch.compile(
                train_chunk, chunk, *examples, shared=3, donate=(4,), digest=digest
            )
            for chunk in self._chunks()
        }
        if not restores:
            self.state = begin(self.runs)
        self.states, self.reports = [], []

    def wait_until_compiled(self) -> None:
        for program in self.programs.values():
            program.wait()

    def advance(self, until: int) -> None:
        warming_up = self.step + self.report_steps <= self.agent.warmup
        if warming_up:
            until = min(until, self.agent.warmup // self.report_steps * self.report_steps)
        remaining = (until - self.step) // self.report_steps
        count = min(self.iterations_per_pause, self._most_iterations, remaining)
        start_time = time.perf_counter()
        self._run(count)
        self.iterations_per_pause = max(
            1, int(count * PAUSE_EVERY_S / (time.perf_counter() - start_time))
        )
        if warming_up and self.step + self.report_steps > self.agent.warmup:
            self.iterations_per_pause = 1  # The warm-up's speed says nothing about learning's.

    def take_reports(self) -> list[Reports]:
        return self.reports

    def deployed(self) -> list[Deployed]:
        return self.batch.split(self.state.training.agent.deployed)

    def set_multipliers(self, by_run: Sequence[NDArray[np.float32]]) -> None:
        agents = dataclasses.replace(self.runs.agent, multipliers=self.batch.stack(by_run))
        self.runs = self.runs._replace(agent=agents)

    def snapshot(self, run: int) -> dict[str, Any]:
        self.states = self.states or self.batch.split(self.state)
        return self.states[run]._asdict()

    def close_envs(self) -> None:
        pass

    @property
    def _most_iterations(self) -> int:
        """Between two pauses. It bounds the memory of the keys and the reports."""
        steps_per_env = min(2**10, 2**18 // self.batch.count, 2**30 // self.agent.num_envs)
        return max(steps_per_env // self.agent.rollout, 1)

    def _chunks(self) -> list[Chunk]:
        """The programs that the rest of the run needs, the longest first."""
        if self.batch.on_cpu:
            return [Chunk(self._most_iterations)]
        longest = min(max(FIXED_CHUNK_STEPS // self.agent.rollout, 1), self._most_iterations)
        chunks = [Chunk(length, learns=True) for length in dict.fromkeys((longest, 1))]
        warms_up = not self.agent.learns_at(self.step + self.report_steps)
        return chunks + ([Chunk(1, learns=False)] if warms_up else [])

    def _run(self, count: int) -> None:
        self.states = []  # A view of the state would keep it from being donated.
        self.reports, calls = [], []
        while count:
            learns = self.agent.learns_at(self.step + self.report_steps)
            chunk = next(
                chunk
                for chunk in self.programs
                if chunk.learns is None or (chunk.learns == learns and chunk.iterations <= count)
            )
            length = min(chunk.iterations, count)
            # Only the step count goes to the device, and only the reports come back.
            start_and_count = self.batch.replicate((Step.at(self.step), np.int32(length)))
            self.state, reports = self.programs[chunk](
                chunk, *start_and_count, self.runs, self.state
            )
            calls.append((length, reports))
            self.step, count = self.step + length * self.report_steps, count - length
        # The axes are `[run, iteration, metric]`, and a single run has only the last two.
        parts = [
            trees.each(lambda rows, length=length: rows[..., :length, :], reports)
            for length, reports in jax.device_get(calls)
        ]
        joined = trees.each(lambda *rows: np.concatenate(rows, axis=-2), *parts)
        self.reports = [packed.to_host() for packed in self.batch.split(joined)]
