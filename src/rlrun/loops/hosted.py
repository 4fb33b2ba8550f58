"""The hosted loop: Python steps the envs, and one dispatch stores, learns and acts.

A learner with a replay acts first, and learns from the step after that. Its action is then one
update behind, and workers can step while it learns. That order is the same for every manager, so
whether the two overlap changes no result.
"""

import functools
import logging
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from rlrun.agent import Actor, Agent
from rlrun.core.clock import Step
from rlrun.core.streams import Stream
from rlrun.core.types import Decision, Metrics, Obs, Outcome, PyTree, Transition
from rlrun.envs.hosted.journal import Journal, SavedJournal
from rlrun.envs.hosted.pool import Pool, as_bytes, read_obs, read_outcome
from rlrun.loops.bundle import Bundle, Form, bundle
from rlrun.loops.exchange import Answer, read_bytes
from rlrun.loops.host_buffer import HostBuffer, StagedBuffer
from rlrun.loops.reports import Reports
from rlrun.loops.traces import remembered
from rlrun.loops.training import PAUSE_EVERY_S, Restore, Training, absorb, begin

log = logging.getLogger(__name__)


Context = tuple[Agent, Array, Step]


class State(NamedTuple):
    training: Training
    obs: Obs
    decision: Decision
    """The answer to `obs`, which the envs have not seen yet."""


Turn = tuple[Step, State, Metrics]


def initial_state(agent: Agent, seed: Array, step: Step, obs: Obs) -> State:
    return _decide(agent, seed, step, begin(agent, seed), obs)


def respond(
    agent: Agent, seed: Array, step: Step, state: State, outcome: Outcome, obs: Obs
) -> Turn:
    """Store the step that began at `step`, and answer the observation that followed it."""
    training, report = absorb(agent, state.training, state.obs, state.decision, outcome)
    step = step.after(agent.num_envs)
    return step, _decide(agent, seed, step, training, obs), report


def learn(agent: Agent, seed: Array, step: Step, state: State) -> Turn:
    """Learn, if the step that ended at `step` ends an iteration."""
    key = Stream.UPDATE.key(seed, step.after(-agent.num_envs))
    learnt, metrics = agent.update(state.training.agent, key, step)
    return step, state._replace(training=state.training._replace(agent=learnt)), metrics


def tick(agent: Agent, seed: Array, step: Step, state: State, outcome: Outcome, obs: Obs) -> Turn:
    step, state, report = respond(agent, seed, step, state, outcome, obs)
    step, state, metrics = learn(agent, seed, step, state)
    if is_on_policy(agent):  # XLA drops the first answer, which nothing reads.
        state = _decide(agent, seed, step, state.training, obs)
    return step, state, report | metrics


def is_on_policy(agent: Agent) -> bool:
    return agent.buffer.gives == "rollout"


def abandon(agent: Agent, seed: Array, step: Step, state: State, lost: Array, obs: Obs) -> State:
    """End the episodes of the `lost` envs where they stand, and go on from new observations."""
    learnt, returns, lengths = state.training
    learnt = learnt._replace(buffer=agent.buffer.truncate(learnt.buffer, lost))
    training = Training(learnt, jnp.where(lost, 0, returns), jnp.where(lost, 0, lengths))
    return _decide(agent, seed, step, training, obs)


def _decide(agent: Agent, seed: Array, step: Step, training: Training, obs: Obs) -> State:
    return State(training, obs, agent.act(training.agent, obs, Stream.ACT.key(seed, step), step))


def _bundled(
    turn: Callable[..., Turn],
    forms: tuple[Form, Form],
    constants: Bundle,
    carry: Bundle,
    *news: Array,
) -> tuple[Bundle, Answer]:
    """A turn with as few arrays going in and out as can be. `news` is the envs' records."""
    agent, seed = forms[0].open(constants)
    seen = read_bytes(agent.spaces, *news) if news else ()
    step, state, report = turn(agent, seed, *forms[1].open(carry), *seen)
    return bundle((step, state)), Answer.of(state.decision.action, report)


class HostedLoop:
    def __init__(
        self, device: Any, agent: Agent, seed: int, pool: Pool, step: int, restore: Restore | None
    ) -> None:
        self.pool, self.step, self.spaces = pool, step, agent.spaces
        self.device, self.report_steps = device, agent.num_envs
        self.put = functools.partial(jax.device_put, device=device)
        self.host_buffer = HostBuffer(agent, seed) if agent.buffer.in_host_memory else None
        on_device = StagedBuffer.replacing_buffer_of(agent) if self.host_buffer else agent
        context = self.put((on_device, np.uint32(seed), Step.at(step)))
        state = (
            self._restore(agent, seed, context, restore)
            if restore
            else self._begin(agent, seed, context)
        )
        self.action = np.array(state.decision.action)
        self.reports: list[list[Reports]] = []
        """For each step, one from each dispatch."""
        self.open_report: list[Reports] = []
        """Of a step that may not have been learnt from yet."""
        constants, carry = context[:2], (context[2], state)
        self.forms = Form.of(constants), Form.of(carry)
        self.constants, self.carry = self.put((bundle(constants, np), bundle(carry, np)))
        overlaps = pool.works_alone and not is_on_policy(agent)
        self.respond = self._compile(respond if overlaps else tick, as_bytes(pool.records))
        self.learn = self._compile(learn) if overlaps else None

    def advance(self, until: int) -> None:
        pause = time.perf_counter() + PAUSE_EVERY_S
        try:
            while self.step < until and time.perf_counter() < pause:
                self._step()
                if not self.spaces.discrete and not np.isfinite(self.action).all():
                    break  # The reports name the cause, and the env is spared the NaN.
        finally:
            self._catch_up()

    def take_reports(self) -> list[Reports]:
        steps, self.reports = self.reports, []
        if not steps:
            return []
        rows = np.concatenate([part.rows for parts in steps for part in parts])
        return [Reports(rows.reshape(len(steps), -1), sum((part.names for part in steps[0]), ()))]

    def actors(self) -> list[Actor]:
        return [self._state().training.agent.actor]

    def snapshot(self, lane: int) -> dict[str, Any]:
        state = (
            _with_buffer(self._state(), self.host_buffer.state)
            if self.host_buffer
            else self._state()
        )
        return {**state._asdict(), "journal": self.journal.save()}

    def _step(self) -> None:
        records = self.pool.step(self.action, meanwhile=self._catch_up)
        self.journal.note(self.action, records["terminated"] | records["truncated"])
        if self.host_buffer:
            self._stage(self.host_buffer, read_outcome(self.spaces, records))
        self.action, report = self._dispatch(self.respond, as_bytes(records))
        self.open_report = [report]
        self.step += self.report_steps

    def _catch_up(self) -> None:
        parts, self.open_report = self.open_report, []
        if parts:
            self.reports.append([*parts, self._dispatch(self.learn)[1]] if self.learn else parts)

    def _dispatch(self, program: Any, *news: NDArray[np.uint8]) -> tuple[NDArray[Any], Reports]:
        results: tuple[Bundle, Answer] = program(self.constants, self.carry, *news)
        self.carry, answer = results
        return answer.read(self.action)

    def _compile(self, turn: Callable[..., Turn], *news: NDArray[np.uint8]) -> Any:
        program = remembered(functools.partial(_bundled, turn, self.forms), self.device)
        return jax.jit(program, donate_argnums=1).lower(self.constants, self.carry, *news).compile()

    def _state(self) -> State:
        state: State = self.forms[1].open(self.carry, np.array)[1]
        return state

    def _stage(self, buffer: HostBuffer, outcome: Outcome) -> None:
        clock, state = self.forms[1].open(self.carry, np.array)
        staged = buffer.add_and_draw(Transition.of(state.obs, state.decision, outcome), self.step)
        if staged is not None:
            self.carry = self.put(bundle((clock, _with_buffer(state, staged)), np))

    def _begin(self, agent: Agent, seed: int, context: Context) -> State:
        self.journal = Journal(seed, self.spaces, agent.num_envs, None)
        if self.host_buffer:
            self.host_buffer.begin()
        obs = self._start(np.ones(agent.num_envs, bool))
        state: State = jax.jit(remembered(initial_state, self.device))(*context, obs)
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
