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
from rlrun.core.types import Action, Decision, Obs, Outcome, PyTree, Transition
from rlrun.envs.hosted.journal import Journal, SavedJournal
from rlrun.envs.hosted.pool import Pool, read_obs, read_outcome
from rlrun.loops.bundle import Bundle
from rlrun.loops.host_buffer import HostBuffer, StagedBuffer
from rlrun.loops.reports import Reports
from rlrun.loops.training import PAUSE_EVERY_S, Restore, Training, absorb, begin

log = logging.getLogger(__name__)


Context = tuple[Agent, Array, Step]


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


def _bundled_tick(
    constants: Bundle[tuple[Agent, Array]],
    carry: Bundle[tuple[Step, State]],
    outcome: Outcome,
    obs: Obs,
) -> tuple[Bundle[tuple[Step, State]], Action, Reports]:
    step, state, report = tick(*constants.open(), *carry.open(), outcome, obs)
    return Bundle.of((step, state)), state.decision.action, report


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
        context = self.put((on_device, np.uint32(seed), Step.at(step)))
        state = (
            self._restore(agent, seed, context, restore)
            if restore
            else self._begin(agent, seed, context)
        )
        self.action, self.rows = np.array(state.decision.action), list[Reports]()
        self.constants, self.carry = self._bundle(context[:2]), self._bundle((context[2], state))
        blank = jax.device_get(agent.blank_transitions())
        example = (Outcome._make(blank[-len(Outcome._fields) :]), blank.obs)
        self.tick = (
            jax.jit(_bundled_tick, donate_argnums=1)
            .lower(self.constants, self.carry, *example)
            .compile()
        )

    def advance(self, until: int) -> None:
        pause = time.perf_counter() + PAUSE_EVERY_S
        while self.step < until and time.perf_counter() < pause:
            if not self.spaces.discrete and not np.isfinite(self.action).all() and self.rows:
                break  # The reports name the cause, and the env is spared the NaN.
            records = self.pool.step(self.action)
            self.journal.note(self.action, records["terminated"] | records["truncated"])
            outcome, obs = read_outcome(self.spaces, records), read_obs(self.spaces, records)
            if self.host_buffer:
                self._stage(self.host_buffer, outcome)
            self.carry, action, report = self.tick(self.constants, self.carry, outcome, obs)
            self.action = np.asarray(action)
            self.rows.append(report)
            self.step += self.report_steps

    def take_reports(self) -> list[Reports]:
        rows, self.rows = self.rows, []
        return [Reports(np.stack([row.rows for row in rows]), rows[0].names)] if rows else []

    def actors(self) -> list[Actor]:
        return [self._state().training.agent.actor]

    def snapshot(self, lane: int) -> dict[str, Any]:
        state = (
            _with_buffer(self._state(), self.host_buffer.state)
            if self.host_buffer
            else self._state()
        )
        return {**state._asdict(), "journal": self.journal.save()}

    def _state(self) -> State:
        state: State = self.carry.open(np.array)[1]
        return state

    def _bundle(self, tree: PyTree) -> Bundle[Any]:
        bundle: Bundle[Any] = self.put(Bundle.of(tree, np))
        return bundle

    def _stage(self, buffer: HostBuffer, outcome: Outcome) -> None:
        clock, state = self.carry.open(np.array)
        staged = buffer.add_and_draw(Transition.of(state.obs, state.decision, outcome), self.step)
        if staged is not None:
            self.carry = self._bundle((clock, _with_buffer(state, staged)))

    def _begin(self, agent: Agent, seed: int, context: Context) -> State:
        self.journal = Journal(seed, self.spaces, agent.num_envs, None)
        if self.host_buffer:
            self.host_buffer.begin()
        state: State = jax.jit(initial_state)(*context, self._start(np.ones(agent.num_envs, bool)))
        return state

    def _restore(self, agent: Agent, seed: int, context: Context, restore: Restore) -> State:
        shapes = jax.eval_shape(initial_state, agent, *context[1:], agent.blank_transitions().obs)
        saved = restore({**shapes._asdict(), "journal": SavedJournal._make([...] * 3)})
        self.journal = Journal(seed, self.spaces, agent.num_envs, saved.pop("journal"))
        state = State(**saved)
        lost = self._replay(state)
        if self.host_buffer:
            self.host_buffer.restore(state.training.agent.buffer, lost)
            state = _with_buffer(state, self.host_buffer.nothing_staged())
        if lost.any():
            log.warning(
                f"{lost.sum()} of {len(lost)} envs did not replay to where they were. They start "
                "new episodes, so from here on this run differs from one that was never stopped."
            )
            self.journal.end_episodes(lost)
            state = jax.jit(abandon, donate_argnums=3)(
                *context, self.put(state), lost, self._start(lost)
            )
        return state

    def _start(self, which: NDArray[np.bool_]) -> Obs:
        return read_obs(self.spaces, self.pool.start(self.journal.starts(which)))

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
            arrived &= (ours == np.asarray(theirs)).reshape(len(arrived), -1).all(axis=1)
        return np.asarray(~arrived)


def _with_buffer(state: State, buffer: PyTree) -> State:
    agent = state.training.agent._replace(buffer=buffer)
    return state._replace(training=state.training._replace(agent=agent))
