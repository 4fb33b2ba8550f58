"""The Python loop for envs in workers, which wait for one another only to get new weights.

Between two such times, each worker gets its next actions as soon as it answers. A step is stored
and learnt from once every env has taken it, and so in the order of a loop that steps them together.
An action depends only on its step's key, those weights and its env's own row, and never on timing.
"""

import collections
import dataclasses
import time
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from rlrun.core.clock import Step
from rlrun.core.info import Totals
from rlrun.core.metrics import RESTARTS
from rlrun.envs.python.vector import Records
from rlrun.envs.python.workers import Answer, Share, WorkerPool
from rlrun.loops import python_steps as steps
from rlrun.loops.common import PAUSE_EVERY_S
from rlrun.loops.python_loop import PythonLoop
from rlrun.loops.python_steps import PackedStep, State
from rlrun.loops.records import as_bytes, read_obs

Rows = NDArray[np.float32]
"""`[env, column]`: a packed `Acted`, whose first columns are the action."""


@dataclasses.dataclass
class Pending:
    """One step of all envs, until each has taken it.

    Attributes:
        records: What came of it.
        acted: The decisions on the observations after it.
        answers: Those so far.
        before: If workers were replaced, the new episodes with which their envs took this step.
        restarts: For such a `before`, how often each worker was replaced.
    """

    records: Records
    acted: Rows
    answers: list[Answer] = dataclasses.field(default_factory=list)
    before: "Pending | None" = None
    restarts: dict[Share, int] = dataclasses.field(default_factory=dict)

    def in_order(self) -> list[Answer]:
        return sorted(self.answers, key=lambda answer: answer.share.envs.start)


class WorkerLoop(PythonLoop):
    envs: WorkerPool

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pending: dict[int, Pending] = collections.defaultdict(self._blank)
        self.times = dict.fromkeys(self.envs.shares, self.step)
        """The run's step at which each worker's next or unfinished step begins."""
        self.idle, self.latest = set(self.envs.shares), self._blank()
        """`latest` is what each env's last action was chosen on, which only memory needs."""
        self.latest.records[:] = self.envs.records
        self._take_carries()
        packed = PackedStep(steps.act_ahead, None, *self.layouts)
        examples = (self.constants, self.carry, *self._inputs(0, self.latest))
        self.act_ahead = packed, self.batch.compile(PackedStep.ahead, packed, *examples)

    def wait_until_compiled(self) -> None:
        super().wait_until_compiled()
        self.act_ahead[1].wait()

    def advance(self, until: int) -> None:
        self.until, self.pause = until, time.perf_counter() + PAUSE_EVERY_S
        first_action, restarts = self.action, 0
        try:
            while (taken := self._wait_for_all()) and not (taken.before and self.acted):
                if error := next((each.error for each in taken.in_order() if each.error), None):
                    raise error
                if taken.before:  # Only just after a pause, when the log of actions is whole.
                    restarts = self._cut_episodes(taken.before)
                    first_action = self.action
                if not self._store(self.pending.pop(self.step)):
                    break
        finally:
            self._finish_learning()
            self._read_messages(first_action)
            for reports in self.reports if restarts else ():
                reports[RESTARTS] = restarts * (np.arange(len(reports["loss"])) == 0)

    def _wait_for_all(self) -> Pending | None:
        """The next step to store, or None if a pause is due first."""
        for share in [share for share in self.idle if self.times[share] == self.step]:
            self._send(share, self.action)
        self._finish_learning()
        taken, workers = self.pending[self.step], len(self.times)
        while True:
            seconds = self.pause - time.perf_counter() if len(taken.answers) < workers else 0
            self._serve(self.envs.answers(max(seconds, 0)))
            if len(taken.answers) == workers:
                return taken
            if time.perf_counter() > self.pause:
                return None

    def _serve(self, answers: list[Answer]) -> None:
        """Keep what the workers have sent, and let those go on that need no new weights."""
        to_act = collections.defaultdict[tuple[int, bool], list[Share]](list)
        for answer in answers:
            share, at = answer.share, self.times[answer.share]
            target = self.pending[at]
            if answer.restarts:
                target.before = target = target.before or self._blank()
                target.restarts[share] = target.restarts.get(share, 0) + answer.restarts
            else:
                target.answers.append(answer)
                if answer.error:
                    continue
                self.times[share] += self.report_steps
            target.records[share.rows] = self.envs.records[share.rows]
            self.idle.add(share)
            if answer.restarts or self.times[share] % self.agent.sync_steps:
                to_act[at, bool(answer.restarts)].append(share)
            else:
                self.latest.records[share.rows] = target.records[share.rows]
        for (at, is_restart), shares in to_act.items():
            target = self.pending[at]
            self._act(shares, target.before if is_restart and target.before else target)

    def _act(self, shares: list[Share], target: Pending) -> None:
        at, (packed, program) = self.times[shares[0]], self.act_ahead
        acted = np.asarray(program(packed, self.constants, self.carry, *self._inputs(at, target)))
        actions = acted[:, : self.action.shape[1]]
        for share in shares:
            rows = share.rows
            target.acted[rows] = acted[rows]
            if self.agent.recurrence:
                self.latest.records[rows], self.latest.acted[rows] = (
                    target.records[rows],
                    acted[rows],
                )
            # A NaN waits for the reports, which give its cause.
            is_sound = self.spaces.discrete or np.isfinite(actions[rows]).all()
            if target.restarts or (at < self.until and is_sound):
                self._send(share, actions.astype(self.action.dtype))

    def _send(self, share: Share, actions: NDArray[Any]) -> None:
        self.idle.remove(share)
        self.envs.send_step(share, actions)

    def _store(self, taken: Pending) -> bool:
        """Returns whether to go on."""
        infos: list[Totals] = [totals for answer in taken.in_order() for totals in answer.info]
        self._note_step(taken.records, infos)
        end = self.step + self.report_steps
        goes_on = self._take_message(
            self._call(self.act, end, as_bytes(taken.records), taken.acted)
        )
        if end % self.agent.sync_steps == 0:
            self._take_carries()
        return goes_on

    def _cut_episodes(self, new: Pending) -> int:
        """End the episodes that crashes have cost. Returns how many workers were replaced."""
        episodes = np.zeros(self.agent.num_envs, int)
        for share, restarts in new.restarts.items():
            episodes[share.rows] = restarts
        self.action_log.end_episodes(episodes)
        if self.host_buffer:
            self.host_buffer.truncate(episodes > 0)
        agent, seed = self.layouts[0].to_host(self.constants)
        clock, state = self.layouts[1].to_host(self.carry)
        acted = steps.acted_layout(state).unpack({"float32": new.acted})
        arguments = (episodes > 0, read_obs(self.spaces, new.records), acted)
        state = steps.truncate_episodes(agent, seed, Step.at(self.step), state, *arguments)
        self._set_state(clock, state)
        return sum(new.restarts.values())

    def _take_carries(self) -> None:
        if self.agent.recurrence:
            state = self._state()
            packed = steps.acted_layout(state).pack(steps.acted_of(state), np)
            self.latest.acted[:] = packed["float32"]

    def _inputs(self, at: int, after: Pending) -> tuple[Any, ...]:
        before = (
            (as_bytes(self.latest.records), self.latest.acted) if self.agent.recurrence else None
        )
        return np.array(Step.at(at)), as_bytes(after.records), before

    def _blank(self) -> Pending:
        return Pending(np.zeros_like(self.envs.records), np.zeros_like(self.blank_acted))

    def _step_inputs(self, shapes: State) -> list[Any]:
        rows = jax.eval_shape(steps.acted_layout(shapes).pack, steps.acted_of(shapes))["float32"]
        self.blank_acted = np.zeros(rows.shape, rows.dtype)
        return [as_bytes(self.envs.records), self.blank_acted]
