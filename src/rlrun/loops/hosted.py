"""The hosted loop: Python steps the envs, and one dispatch stores, learns and acts."""

import functools
import logging
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.agent import Actor, Agent
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.core.types import Decision, Obs, Outcome, PyTree, Transition
from rlrun.envs.hosted.journal import Journal, SavedJournal
from rlrun.envs.hosted.pool import Pool, read_obs, read_outcome
from rlrun.loops.host_buffer import HostBuffer, StagedBuffer
from rlrun.loops.reports import Reports
from rlrun.loops.training import PAUSE_EVERY_S, Restore, Training, absorb, begin

log = logging.getLogger(__name__)


class State(NamedTuple):
    training: Training
    obs: Obs
    decision: Decision
    """The answer to `obs`, which the envs have not seen yet."""


def initial_state(agent: Agent, seed: Array, step: Step, obs: Obs) -> State:
    return _decide(agent, seed, step, begin(agent, seed), obs)


def tick(
    agent: Agent, seed: Array, step: Step, state: State, outcome: Outcome, obs: Obs
) -> tuple[Step, State, Reports]:
    training, report = absorb(agent, state.training, state.obs, state.decision, outcome)
    key, step = Stream.UPDATE.key(seed, step), step.after(agent.num_envs)
    learnt, metrics = agent.update(training.agent, key, step)
    state = _decide(agent, seed, step, training._replace(agent=learnt), obs)
    return step, state, Reports.of(report | metrics)


def abandon(agent: Agent, seed: Array, step: Step, state: State, lost: Array, obs: Obs) -> State:
    """End the episodes of the `lost` envs where they stand, and go on from new observations."""
    learnt, returns, lengths = state.training
    learnt = learnt._replace(buffer=agent.buffer.truncate(learnt.buffer, lost))
    training = Training(learnt, jnp.where(lost, 0, returns), jnp.where(lost, 0, lengths))
    return _decide(agent, seed, step, training, obs)


def _decide(agent: Agent, seed: Array, step: Step, training: Training, obs: Obs) -> State:
    return State(training, obs, agent.act(training.agent, obs, Stream.ACT.key(seed, step), step))


class HostedLoop:
    def __init__(
        self, device: Any, agent: Agent, seed: int, pool: Pool, step: int, restore: Restore | None
    ) -> None:
        self.pool, self.step, self.spaces, self.report_steps = (
            pool,
            step,
            agent.spaces,
            agent.num_envs,
        )
        self.put = functools.partial(jax.device_put, device=device)
        self.host_buffer = HostBuffer(agent, seed) if agent.buffer.in_host_memory else None
        on_device = StagedBuffer.replacing_buffer_of(agent) if self.host_buffer else agent
        self.constants = self.put((on_device, np.uint32(seed)))
        self.clock = self.put(Step.at(step))
        self.rows: list[Reports] = []
        blank = agent.blank_transitions()
        if restore:
            shapes = jax.eval_shape(initial_state, agent, np.uint32(seed), self.clock, blank.obs)
            self._restore(restore, shapes, seed)
        else:
            self.journal = Journal(seed, self.spaces, agent.num_envs, None)
            records = pool.start(self.journal.starts(np.ones(agent.num_envs, bool)))
            self.state = jax.jit(initial_state)(
                *self.constants, self.clock, read_obs(self.spaces, records)
            )
            if self.host_buffer:
                self.host_buffer.begin()
        outcome = Outcome(blank.next_obs, blank.reward, blank.terminated, blank.truncated)
        example = jax.device_get((outcome, blank.obs))
        program = jax.jit(tick, donate_argnums=3)
        self.tick = program.lower(*self.constants, self.clock, self.state, *example).compile()

    def advance(self, until: int) -> None:
        pause = time.perf_counter() + PAUSE_EVERY_S
        while self.step < until and time.perf_counter() < pause:
            action = np.asarray(self.state.decision.action)
            if action.dtype.kind == "f" and not np.isfinite(action).all() and self.rows:
                break  # The reports name the cause, and the env is spared the NaN.
            records = self.pool.step(action)
            outcome = read_outcome(self.spaces, records)
            self.journal.note(action, records["terminated"] | records["truncated"])
            del action  # A view of the state would keep it from being donated.
            if self.host_buffer:
                transitions = Transition(self.state.obs, *self.state.decision, *outcome)
                if (staged := self.host_buffer.add_and_draw(transitions, self.step)) is not None:
                    self.state = _with_buffer(self.state, self.put(staged))
            obs = read_obs(self.spaces, records)
            self.clock, self.state, report = self.tick(
                *self.constants, self.clock, self.state, outcome, obs
            )
            self.rows.append(report)
            self.step += self.report_steps
        jax.block_until_ready(self.state.decision)

    def take_reports(self) -> list[Reports]:
        rows, self.rows = self.rows, []
        return [Reports(np.stack([row.rows for row in rows]), rows[0].names)] if rows else []

    def actors(self) -> list[Actor]:
        return [self.state.training.agent.actor]

    def snapshot(self, lane: int) -> dict[str, Any]:
        state = _with_buffer(self.state, self.host_buffer.state) if self.host_buffer else self.state
        return {**state._asdict(), "journal": self.journal.save()}

    def _restore(self, restore: Restore, shapes: State, seed: int) -> None:
        saved = restore({**shapes._asdict(), "journal": SavedJournal(..., ..., ...)})  # type: ignore[arg-type]
        self.journal = Journal(seed, self.spaces, self.report_steps, saved.pop("journal"))
        state = State(**saved)
        lost = self._replay(state)
        if self.host_buffer:
            self.host_buffer.restore(state.training.agent.buffer, lost)
            state = _with_buffer(state, self.host_buffer.nothing_staged())
        self.state = self.put(state)
        if lost.any():
            log.warning(
                f"{lost.sum()} of {len(lost)} envs did not replay to where they were. They start "
                "new episodes, so from here on this run differs from one that was never stopped."
            )
            self.journal.end_episodes(lost)
            obs = read_obs(self.spaces, self.pool.start(self.journal.starts(lost)))
            self.state = jax.jit(abandon, donate_argnums=3)(
                *self.constants, self.clock, self.state, lost, obs
            )

    def _replay(self, state: State) -> NDArray[np.bool_]:
        """Replay each env's episode. Returns which of them did not arrive where they were."""
        if not self.journal.replayable.any():
            return ~self.journal.replayable
        records = self.pool.start(self.journal.starts(self.journal.replayable))
        arrived = self.journal.replayable & ~records["terminated"] & ~records["truncated"]
        now, before = (
            (read_obs(self.spaces, records), records["reward"]),
            (state.obs, state.training.returns),
        )
        for ours, theirs in zip(jax.tree.leaves(now), jax.tree.leaves(before), strict=True):
            arrived &= (ours == theirs).reshape(len(arrived), -1).all(axis=1)
        return np.asarray(~arrived)


def _with_buffer(state: State, buffer: PyTree) -> State:
    agent = state.training.agent._replace(buffer=buffer)
    return state._replace(training=state.training._replace(agent=agent))
