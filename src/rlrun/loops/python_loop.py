"""The Python loop: Python steps the envs, and one compiled call stores, learns and acts.

With a replay buffer, the agent picks its next action before it updates. The action is then one
update behind, but workers can step the envs during the update. Every `env.manager` uses this order,
so results do not depend on whether the two overlap.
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
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.packing import Arrays, Layout, Packed, as_float32, by_dtype
from rlrun.core.streams import Stream
from rlrun.core.types import Decision, Metrics, Obs, Outcome, PyTree, Transition
from rlrun.envs.python.action_log import ActionLog, SavedActionLog
from rlrun.envs.python.vector import VectorEnv
from rlrun.loops.common import PAUSE_EVERY_S, Restore, TrainState, init_train_state, record_step
from rlrun.loops.host_buffer import HostBuffer, StagedBuffer
from rlrun.loops.records import as_bytes, read_bytes, read_obs, read_outcome
from rlrun.loops.reports import Reports, pack_metrics
from rlrun.system.trace_cache import cached_trace

log = logging.getLogger(__name__)

Context = tuple[Agent, Array, Step]


class State(NamedTuple):
    training: TrainState
    obs: Obs
    decision: Decision
    """The action for `obs`, which the envs have not taken yet."""


StepResult = tuple[Step, State, Metrics]


def initial_state(agent: Agent, seed: Array, step: Step, obs: Obs) -> State:
    return _act(agent, seed, step, init_train_state(agent, seed), obs)


def store_and_act(
    agent: Agent, seed: Array, step: Step, state: State, outcome: Outcome, obs: Obs
) -> StepResult:
    """Store the step that began at `step`, and pick the action for the observation after it."""
    training, report = record_step(agent, state.training, state.obs, state.decision, outcome)
    step = step.after(agent.num_envs)
    return step, _act(agent, seed, step, training, obs), report


def learn(agent: Agent, seed: Array, step: Step, state: State) -> StepResult:
    """Learn, if the step that ended at `step` ends an iteration."""
    key = Stream.UPDATE.key(seed, step.after(-agent.num_envs))
    updated, metrics = agent.update(state.training.agent, key, step)
    return step, state._replace(training=state.training._replace(agent=updated)), metrics


def train_step(
    agent: Agent, seed: Array, step: Step, state: State, outcome: Outcome, obs: Obs
) -> StepResult:
    step, state, report = store_and_act(agent, seed, step, state, outcome, obs)
    step, state, metrics = learn(agent, seed, step, state)
    if is_on_policy(agent):  # XLA drops the first action, which nothing reads.
        state = _act(agent, seed, step, state.training, obs)
    return step, state, report | metrics


def is_on_policy(agent: Agent) -> bool:
    return agent.buffer.gives == "rollout"


def truncate_episodes(
    agent: Agent, seed: Array, step: Step, state: State, lost: Array, obs: Obs
) -> State:
    """Truncate the episodes of the `lost` envs, and continue from new observations."""
    before = state.training
    training = TrainState(
        agent=before.agent._replace(buffer=agent.buffer.truncate(before.agent.buffer, lost)),
        returns=jnp.where(lost, 0, before.returns),
        lengths=jnp.where(lost, 0, before.lengths),
    )
    return _act(agent, seed, step, training, obs)


def _act(agent: Agent, seed: Array, step: Step, training: TrainState, obs: Obs) -> State:
    return State(training, obs, agent.act(training.agent, obs, Stream.ACT.key(seed, step), step))


def _on_packed(
    function: Callable[..., StepResult],
    layouts: tuple[Layout, Layout],
    constants: Arrays,
    carry: Arrays,
    *records: Array,
) -> tuple[Arrays, Packed]:
    """Call `function` on packed arrays, so that few arrays go in and out of the program."""
    agent, seed = layouts[0].unpack(constants)
    env_outputs = read_bytes(agent.spaces, *records) if records else ()
    step, state, report = function(agent, seed, *layouts[1].unpack(carry), *env_outputs)
    for_host = Packed.of((state.decision.action, pack_metrics(report)), as_float32)
    return layouts[1].pack((step, state)), for_host


class PythonLoop:
    def __init__(
        self,
        device: Any,
        agent: Agent,
        seed: int,
        envs: VectorEnv,
        step: int,
        restore: Restore | None,
    ) -> None:
        self.envs, self.step, self.spaces = envs, step, agent.spaces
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
        self.reports: list[list[Packed]] = []
        """For each step, the report of each compiled call."""
        self.pending_report: list[Packed] = []
        """The report of the last step, whose update may not have run yet."""
        constants, carry = context[:2], (context[2], state)
        self.layouts = Layout.of(constants, by_dtype), Layout.of(carry, by_dtype)
        self.constants = self.put(self.layouts[0].pack(constants, np))
        self.carry = self.put(self.layouts[1].pack(carry, np))
        overlaps = envs.steps_in_background and not is_on_policy(agent)
        self.act = self._compile(store_and_act if overlaps else train_step, as_bytes(envs.records))
        self.learn = self._compile(learn) if overlaps else None

    def advance(self, until: int) -> None:
        pause = time.perf_counter() + PAUSE_EVERY_S
        try:
            while self.step < until and time.perf_counter() < pause:
                self._step()
                if not self.spaces.discrete and not np.isfinite(self.action).all():
                    break  # Do not send a NaN action to the env. The reports give the cause.
        finally:
            self._finish_pending_step()

    def take_reports(self) -> list[Reports]:
        steps, self.reports = self.reports, []
        reports: Reports = {}
        for calls in zip(*steps, strict=True):
            reports |= trees.each(lambda *rows: np.stack(rows), *calls).to_host()
        return [reports] if steps else []

    def actors(self) -> list[Actor]:
        return [self._state().training.agent.actor]

    def snapshot(self, run: int) -> dict[str, Any]:
        state = self._state()
        if self.host_buffer:
            state = _with_buffer(state, self.host_buffer.state)
        return {**state._asdict(), "action_log": self.action_log.save()}

    def _step(self) -> None:
        records = self.envs.step(self.action, while_waiting=self._finish_pending_step)
        self.action_log.append(self.action, records["terminated"] | records["truncated"])
        if self.host_buffer:
            self._stage(self.host_buffer, read_outcome(self.spaces, records))
        self.action, report = self._call(self.act, as_bytes(records))
        self.pending_report = [report]
        self.step += self.report_steps

    def _finish_pending_step(self) -> None:
        parts, self.pending_report = self.pending_report, []
        if parts:
            self.reports.append([*parts, self._call(self.learn)[1]] if self.learn else parts)

    def _call(self, program: Any, *records: NDArray[np.uint8]) -> tuple[NDArray[Any], Packed]:
        self.carry, for_host = program(self.constants, self.carry, *records)
        action, report = for_host.to_host()
        return action, report

    def _compile(self, function: Callable[..., StepResult], *records: NDArray[np.uint8]) -> Any:
        program = cached_trace(functools.partial(_on_packed, function, self.layouts), self.device)
        jitted = jax.jit(program, donate_argnums=1)
        return jitted.lower(self.constants, self.carry, *records).compile()

    def _state(self) -> State:
        state: State = self.layouts[1].to_host(self.carry)[1]
        return state

    def _stage(self, buffer: HostBuffer, outcome: Outcome) -> None:
        clock, state = self.layouts[1].to_host(self.carry)
        staged = buffer.add_and_draw(Transition.of(state.obs, state.decision, outcome), self.step)
        if staged is not None:
            self.carry = self.put(self.layouts[1].pack((clock, _with_buffer(state, staged)), np))

    def _begin(self, agent: Agent, seed: int, context: Context) -> State:
        self.action_log = ActionLog(seed, self.spaces, agent.num_envs, None)
        if self.host_buffer:
            self.host_buffer.begin()
        obs = self._start(np.ones(agent.num_envs, bool))
        state: State = jax.jit(cached_trace(initial_state, self.device))(*context, obs)
        return state

    def _restore(self, agent: Agent, seed: int, context: Context, restore: Restore) -> State:
        shapes = jax.eval_shape(initial_state, agent, *context[1:], agent.blank_transitions().obs)
        saved = restore({**shapes._asdict(), "action_log": SavedActionLog._make([...] * 3)})
        self.action_log = ActionLog(seed, self.spaces, agent.num_envs, saved.pop("action_log"))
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
            state = jax.jit(truncate_episodes, donate_argnums=3)(
                *context, self.put(state), lost, self._start(lost)
            )
        return state

    def _start(self, which: NDArray[np.bool_]) -> Obs:
        return read_obs(self.spaces, self.envs.start(self.action_log.starts(which)))

    def _replay(self, state: State) -> NDArray[np.bool_]:
        """Replay each env's episode. Returns which envs did not reach their saved state."""
        replayable = self.action_log.replayable
        if not replayable.any():
            return ~replayable
        records = self.envs.start(self.action_log.starts(replayable))
        restored = replayable & ~records["terminated"] & ~records["truncated"]
        now = (read_obs(self.spaces, records), records["reward"])
        before = (state.obs, state.training.returns)
        for replayed, saved_leaf in zip(jax.tree.leaves(now), jax.tree.leaves(before), strict=True):
            restored &= (replayed == np.asarray(saved_leaf)).reshape(len(restored), -1).all(axis=1)
        return np.asarray(~restored)


def _with_buffer(state: State, buffer: PyTree) -> State:
    agent = state.training.agent._replace(buffer=buffer)
    return state._replace(training=state.training._replace(agent=agent))
