"""The compiled loop: acting, stepping, storing and learning, many iterations to a dispatch."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.agent import Actor, Agent
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.core.types import Key, Metrics
from rlrun.envs.compiled import CompiledEnv, EnvState
from rlrun.loops.lanes import Lanes
from rlrun.loops.reports import FAULTS, Reports
from rlrun.loops.training import PAUSE_EVERY_S, Restore, Training, absorb, begin


class Member(NamedTuple):
    """What may differ between the lanes."""

    agent: Agent
    env: CompiledEnv
    seed: Any


class State(NamedTuple):
    training: Training
    envs: EnvState


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Room:
    """The most iterations in one dispatch."""

    iterations: int


def initial_state(member: Member) -> State:
    envs = member.env.reset(Stream.FIRST_RESET.key(member.seed), member.agent.num_envs)
    return State(begin(member.agent, member.seed), envs)


def chunk(
    room: Room, start: Step, count: Array, member: Member, state: State
) -> tuple[State, Reports]:
    """Run `count` iterations. As `count` is data, one program serves wherever a chunk may end."""
    agent, env, seed = member

    def keys_at(tick: Array) -> Key:
        step = start.after(tick * agent.num_envs)
        return jnp.stack(
            [stream.key(seed, step) for stream in (Stream.ACT, Stream.ENV, Stream.UPDATE)]
        )

    # Derived all at once, which is much cheaper than one by one inside the loop.
    keys = jax.vmap(keys_at)(jnp.arange(room.iterations * agent.rollout))

    def collect(state: State, tick: Array) -> tuple[State, Metrics]:
        obs, step = state.envs.obs, start.after(tick * agent.num_envs)
        decision = agent.act(state.training.agent, obs, keys[tick, 0], step)
        envs, outcome = env.step(state.envs, decision.action, keys[tick, 1])
        training, report = absorb(agent, state.training, obs, decision, outcome)
        return State(training, envs), report

    @jax.jit  # Traced once, for its shapes and for the loop.
    def iterate(state: State, index: Array) -> tuple[State, Reports]:
        ticks = index * agent.rollout + jnp.arange(agent.rollout)
        state, reports = jax.lax.scan(collect, state, ticks)
        report = {name: x.max() if name in FAULTS else x.sum() for name, x in reports.items()}
        end = start.after(index * agent.iteration_steps).after(agent.iteration_steps)
        learnt, metrics = agent.update(state.training.agent, keys[ticks[-1], 2], end)
        state = State(state.training._replace(agent=learnt), state.envs)
        return state, Reports.of(report | metrics)

    def body(index: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, report = iterate(carry[0], index)
        return state, jax.lax.dynamic_update_index_in_dim(carry[1], report.rows, index, axis=0)

    names = jax.eval_shape(iterate, state, count)[1].names
    state, rows = jax.lax.fori_loop(
        0, count, body, (state, jnp.zeros((room.iterations, len(names))))
    )
    return state, Reports(rows, names)


class CompiledLoop:
    states: list[State]
    reports: list[Reports]

    def __init__(
        self, lanes: Lanes, members: Sequence[Member], step: int, restores: Sequence[Restore]
    ) -> None:
        self.lanes, self.step, self.agent = lanes, step, members[0].agent
        self.report_steps = self.agent.iteration_steps
        self.members = lanes.stack(members)
        if restores:
            shapes = jax.eval_shape(initial_state, members[0])._asdict()
            self.state = lanes.stack([State(**restore(shapes)) for restore in restores])
        else:
            self.state = lanes.jit(initial_state)(self.members)
        ticks = min(2**10, 2**18 // lanes.count, 2**30 // self.agent.num_envs)
        self.room = Room(max(ticks // self.agent.rollout, 1))
        self.program = lanes.jit(chunk, shared=3, donate=(4,))
        self.pace = 1
        self._run(0)  # Compiles.

    def advance(self, until: int) -> None:
        warming_up = self.step + self.report_steps <= self.agent.warmup
        if warming_up:
            until = min(until, self.agent.warmup // self.report_steps * self.report_steps)
        count = min(self.pace, self.room.iterations, (until - self.step) // self.report_steps)
        began = time.perf_counter()
        self._run(count)
        self.pace = max(1, int(count * PAUSE_EVERY_S / (time.perf_counter() - began)))
        if warming_up and self.step + self.report_steps > self.agent.warmup:
            self.pace = 1  # The pace of the warm-up says nothing about that of learning.

    def take_reports(self) -> list[Reports]:
        return self.reports

    def actors(self) -> list[Actor]:
        return self.lanes.split(self.state.training.agent.actor)

    def snapshot(self, lane: int) -> dict[str, Any]:
        self.states = self.states or self.lanes.split(self.state)
        return self.states[lane]._asdict()

    def _run(self, count: int) -> None:
        self.states = []  # A view of the state would keep it from being donated.
        self.reports = []
        # The clock goes in and the reports come out. Nothing else crosses to or from the host.
        span = self.lanes.share((Step.at(self.step), np.int32(count)))
        self.state, reports = self.program(self.room, *span, self.members, self.state)
        lanes = self.lanes.split(jax.device_get(reports))
        self.reports = [Reports(lane.rows[:count], lane.names) for lane in lanes]
        self.step += count * self.report_steps
