"""The Python loop: Python steps the envs, and a compiled program stores, learns and acts.

On a CPU the program is a loop that calls Python for each step. Where that is not possible, Python
calls the program once a step (a dispatch), which costs more. Both give the same results.
"""

import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from rlrun.actor import Deployed
from rlrun.agent import Agent
from rlrun.core import info
from rlrun.core.clock import Step
from rlrun.core.packing import Arrays, Layout, by_dtype
from rlrun.core.types import Obs, Outcome, PyTree, Transition
from rlrun.envs.python.action_log import ActionLog, SavedActionLog
from rlrun.envs.python.manager import PythonEnv
from rlrun.envs.python.vector import Records, VectorEnv
from rlrun.loops import in_loop
from rlrun.loops import python_steps as steps
from rlrun.loops.common import PAUSE_EVERY_S, Restore
from rlrun.loops.host_buffer import HostBuffer, StagedBuffer
from rlrun.loops.python_steps import PackedStep, State
from rlrun.loops.records import as_bytes, read_obs, read_outcome
from rlrun.loops.reports import Reports
from rlrun.loops.run_batch import RunBatch
from rlrun.recurrence import to_store
from rlrun.system import callback
from rlrun.system.cache import cached_shapes
from rlrun.system.program import Program

log = logging.getLogger(__name__)

FALSE = np.float32(False).tobytes()

Context = tuple[Agent, Any, Step]
"""The agent, the seed and the step count."""
Programs = dict[bool | None, tuple[PackedStep, Program]]
"""By whether the step learns. On a CPU one program, under None, decides that itself."""


class PythonLoop:
    action: NDArray[Any]
    carry: Arrays

    def __init__(
        self,
        batch: RunBatch,
        agent: Agent,
        seed: int,
        envs: VectorEnv,
        step: int,
        restore: Restore | None,
        env: PythonEnv,
    ) -> None:
        """`envs` are made of `env`."""
        self.has_spare_core = env.cores > 1
        self.batch, self.agent, self.envs, self.step = batch, agent, envs, step
        self.spaces, self.report_steps = agent.spaces, agent.num_envs
        self.host_buffer = HostBuffer(agent, seed) if agent.buffer.in_host_memory else None
        overlaps = envs.steps_in_background and not agent.is_on_policy
        self.in_loop = not (overlaps or self.host_buffer) and in_loop.is_possible(env, batch)
        on_device = StagedBuffer.replacing_buffer_of(agent) if self.host_buffer else agent
        context = batch.replicate((on_device, np.uint32(seed), Step.at(step)))
        begin = batch.compile(steps.initial_state, *context, self._blank_obs(), runs_once=True)
        self.layouts = (
            Layout.of(context[:2], by_dtype),
            Layout.of((context[2], begin.results), by_dtype),
        )
        self.constants = batch.replicate(self.layouts[0].pack(context[:2], np))
        self.is_split = overlaps or (self.in_loop and not agent.is_on_policy)
        """Whether the next action is known before the update, which has a message of its own."""
        self.act = self._compile(steps.store_and_act if self.is_split else steps.train_step, begin)
        self.learn = self._compile(steps.learn, begin) if overlaps else {}
        if restore:
            state = self._restore(seed, context, restore)
        else:
            self.action_log = ActionLog(seed, self.spaces, agent.num_envs, None)
            if self.host_buffer:
                self.host_buffer.begin()
            state = begin(*context, self._start(np.ones(agent.num_envs, bool)))
        self._set_state(context[2], state)
        self.acted: list[bytes] = []
        """What the `act` program sent after each step since the last pause."""
        self.learned: list[bytes] = []
        self.ended_info: list[tuple[int, info.Totals]] = []
        """Of the episodes that ended since the last pause, each with its place in `acted`."""
        self.reports: list[Reports] = []

    def wait_until_compiled(self) -> None:
        for _, program in (*self.act.values(), *self.learn.values()):
            program.wait()

    def advance(self, until: int) -> None:
        self.until, self.pause = until, time.perf_counter() + PAUSE_EVERY_S
        first_action, records = self.action, as_bytes(self.envs.records)
        try:
            self._step_envs()
            if self.in_loop:
                self._loop(records)
            else:
                while self._exchange(self._call(self.act, self.step + self.report_steps, records)):
                    pass
        finally:
            self._finish_learning()
            self._read_messages(first_action)

    def take_reports(self) -> list[Reports]:
        reports, self.reports = self.reports, []
        return reports

    def deployed(self) -> list[Deployed]:
        return [self._state().training.agent.deployed]

    def set_multipliers(self, by_run: Sequence[NDArray[np.float32]]) -> None:
        agent, seed = self.layouts[0].to_host(self.constants)
        changed = dataclasses.replace(agent, multipliers=by_run[0]), seed
        self.constants = self.batch.replicate(self.layouts[0].pack(changed, np))

    def snapshot(self, run: int) -> dict[str, Any]:
        state = self._state()
        if self.host_buffer:
            self.host_buffer.reprioritize(state.training.agent.buffer)
            state = _with_buffer(state, self.host_buffer.state)
        return {**state._asdict(), "action_log": self.action_log.save()}

    def close_envs(self) -> None:
        self.envs.close()

    def _loop(self, records: NDArray[np.uint8]) -> None:
        packed, program = self.act[None]
        self.until = min(self.until, self.step + steps.MOST_LOOPED_STEPS * self.report_steps)
        run = functools.partial(program, packed, self.constants, self.carry, records)
        host = callback.Host(self._exchange, self.learned.append, self.has_spare_core)
        (self.carry, _), error = in_loop.serve(self.envs, run, host)
        if error:
            raise error

    # One step.

    def _exchange(self, message: bytes) -> bool:
        """Take the program's result for one step. Step the envs again, unless a pause is due."""
        if goes_on := self._take_message(message):
            self._step_envs()
        return goes_on

    def _take_message(self, message: bytes) -> bool:
        self.acted.append(message)
        self.step += self.report_steps
        action = np.ndarray(self.action.shape, np.float32, message, len(FALSE))
        self.action = action.astype(self.action.dtype, copy=False)
        # If the action is broken, the reports give the cause.
        is_sound = message.startswith(FALSE)
        return is_sound and self.step < self.until and time.perf_counter() <= self.pause

    def _step_envs(self) -> None:
        records = self.envs.step(self.action, self._finish_learning)
        if self.envs.ended_info or self.host_buffer:
            self._note_step(records, self.envs.ended_info)

    def _note_step(self, records: Records, ended_info: list[info.Totals]) -> None:
        for totals in ended_info:
            self.ended_info.append((len(self.acted), totals))
        if self.host_buffer:
            self._stage(self.host_buffer, read_outcome(self.spaces, records))

    def _finish_learning(self) -> None:
        if self.learn and len(self.learned) < len(self.acted):
            self.learned.append(self._call(self.learn, self.step))

    def _call(self, programs: Programs, end: int, *records: NDArray[Any]) -> bytes:
        packed, program = programs.get(None) or programs[self.agent.learns_at(end)]
        self.carry, (for_host,) = program(packed, self.constants, self.carry, *records)
        if len(self.batch.devices) > 1:  # Any of them may still be reading `records`.
            jax.block_until_ready(for_host)
        return np.asarray(for_host.arrays["float32"]).tobytes()

    def _stage(self, buffer: HostBuffer, outcome: Outcome) -> None:
        clock, state = self.layouts[1].to_host(self.carry)
        buffer.reprioritize(state.training.agent.buffer)
        step = Transition.of(state.obs, state.decision, outcome)
        stored = to_store(step, state.training.agent.memory)
        staged = buffer.add_and_draw(stored, self.step)
        if staged is not None:
            carry = self.layouts[1].pack((clock, _with_buffer(state, staged)), np)
            self.carry = self.batch.replicate(carry)

    def _read_messages(self, first_action: NDArray[Any]) -> None:
        """Turn the messages since the last pause into reports, and log the actions."""
        acted, learned, self.acted, self.learned = self.acted, self.learned, [], []
        ended_info, self.ended_info = self.ended_info, []
        if self.is_split:  # A second Ctrl-C may have come between the two.
            del acted[len(learned) :], learned[len(acted) :]
        if not acted:
            return
        _, next_actions, (ended,), report = _unpack(self.act, acted, 0)
        self.action_log.extend(np.concatenate([first_action[None], next_actions[:-1]]), ended)
        updates = _unpack(self.learn or self.act, learned, -1).report.to_host() if learned else {}
        self.reports = [report.to_host() | updates | _per_step(ended_info, len(acted))]

    def _state(self) -> State:
        state: State = self.layouts[1].to_host(self.carry)[1]
        return state

    def _set_state(self, clock: Step, state: State) -> None:
        self.action = np.array(state.decision.action)
        self.carry = self.batch.replicate(self.layouts[1].pack((clock, state), np))

    # Starting and resuming.

    def _step_inputs(self, shapes: State) -> list[Any]:
        """Examples of what the program gets with each step."""
        return [as_bytes(self.envs.records)]

    def _compile(self, function: Any, begin: Program) -> Programs:
        carry = jax.eval_shape(self.layouts[1].pack, (Step.at(0), begin.results))
        examples: list[Any] = [self.constants, carry]
        examples += self._step_inputs(begin.results) if function is not steps.learn else []
        examples += [np.int32(0)] if self.in_loop else []
        method = PackedStep.looped if self.in_loop else PackedStep.once
        decides = self.batch.on_cpu or function is steps.store_and_act
        variants = [
            PackedStep(function, learns, *self.layouts)
            for learns in ([None] if decides else [True, False])
        ]
        return {
            each.learns: (each, self.batch.compile(method, each, *examples, donate=(2,)))
            for each in variants
        }

    def _restore(self, seed: int, context: Context, restore: Restore) -> State:
        shapes = cached_shapes(steps.initial_state, self.agent, *context[1:], self._blank_obs())
        saved = restore({**shapes._asdict(), "action_log": SavedActionLog._make([...] * 3)})
        self.action_log = ActionLog(seed, self.spaces, self.agent.num_envs, saved.pop("action_log"))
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
            self.action_log.end_episodes(lost)
            state = steps.truncate_episodes(
                *context, self.batch.replicate(state), lost, self._start(lost)
            )
        return state

    def _blank_obs(self) -> Obs:
        return read_obs(self.spaces, np.zeros_like(self.envs.records))

    def _start(self, which: NDArray[np.bool_]) -> Obs:
        return read_obs(self.spaces, self.envs.start(self.action_log.starts(which, self.step)))

    def _replay(self, state: State) -> NDArray[np.bool_]:
        """Replay each env's episode. Returns which envs did not reach their saved state."""
        replayable = self.action_log.replayable
        if not replayable.any():
            return ~replayable
        records = self.envs.start(self.action_log.starts(replayable, self.step))
        restored = replayable & ~records["terminated"] & ~records["truncated"]
        now = (read_obs(self.spaces, records), records["reward"])
        before = (state.obs, state.training.returns)
        for replayed, saved_leaf in zip(jax.tree.leaves(now), jax.tree.leaves(before), strict=True):
            restored &= (replayed == np.asarray(saved_leaf)).reshape(len(restored), -1).all(axis=1)
        return np.asarray(~restored)


def _unpack(programs: Programs, messages: list[bytes], which: int) -> Any:
    """A `Message`, with a leading axis over the messages."""
    _, program = next(iter(programs.values()))
    rows = np.frombuffer(b"".join(messages), np.float32).reshape(len(messages), -1)
    return program.results[1][which].layout.unpack({"float32": rows})


def _per_step(ended_info: list[tuple[int, info.Totals]], steps: int) -> Reports:
    places = [place for place, _ in ended_info]
    columns = info.columns([totals for _, totals in ended_info])
    return {name: np.bincount(places, column, steps)[:steps] for name, column in columns.items()}


def _with_buffer(state: State, buffer: PyTree) -> State:
    agent = state.training.agent._replace(buffer=buffer)
    return state._replace(training=state.training._replace(agent=agent))
