"""The compiled half of the Python loop: what happens between two steps of the envs.

With a replay buffer, the agent picks its next action before it updates. The action is then one
update behind, but workers can step the envs during the update. Every `env.manager` uses this order,
so results do not depend on whether the two overlap.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.agent import Agent
from rlrun.core.clock import Step
from rlrun.core.packing import Arrays, Layout, Packed, as_float32
from rlrun.core.streams import Stream
from rlrun.core.types import Decision, Metrics, Obs, Outcome
from rlrun.loops.common import TrainState, init_train_state, record_step
from rlrun.loops.records import read_bytes
from rlrun.loops.reports import pack_metrics
from rlrun.system import callback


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


def learn(
    agent: Agent, seed: Array, step: Step, state: State, *, learns: bool | None
) -> StepResult:
    """Learn, if the step that ended at `step` ends an iteration."""
    key = Stream.UPDATE.key(seed, step.after(-agent.num_envs))
    updated, metrics = agent.update(state.training.agent, key, step, learns)
    return step, state._replace(training=state.training._replace(agent=updated)), metrics


def train_step(
    agent: Agent,
    seed: Array,
    step: Step,
    state: State,
    outcome: Outcome,
    obs: Obs,
    *,
    learns: bool | None,
) -> StepResult:
    step, state, report = store_and_act(agent, seed, step, state, outcome, obs)
    step, state, metrics = learn(agent, seed, step, state, learns=learns)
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
        agent=agent.truncate(before.agent, lost),
        returns=jnp.where(lost, 0, before.returns),
        lengths=jnp.where(lost, 0, before.lengths),
    )
    return _act(agent, seed, step, training, obs)


def _act(agent: Agent, seed: Array, step: Step, training: TrainState, obs: Obs) -> State:
    return State(training, obs, agent.act(training.agent, obs, agent.acting_key(seed, step), step))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PackedStep:
    """One of the functions above, on packed arrays, so that few arrays go in and out.

    Attributes:
        function: `store_and_act`, `learn` or `train_step`.
        learns: For the last two, as in `Agent.update`.
        constants: The layout of the agent and the seed.
        carry: The layout of the step count and the state.
    """

    function: Callable[..., StepResult]
    learns: bool | None
    constants: Layout
    carry: Layout

    def once(self, constants: Arrays, carry: Arrays, *records: Array) -> tuple[Arrays, Packed]:
        """The new carry, and for the host: the next action, the envs that ended, and a report."""
        agent, seed = self.constants.unpack(constants)
        env_outputs = read_bytes(agent.spaces, *records) if records else ()
        options = {} if self.function is store_and_act else {"learns": self.learns}
        step, state, report = self.function(
            agent, seed, *self.carry.unpack(carry), *env_outputs, **options
        )
        ended = [outcome.terminated | outcome.truncated for outcome in env_outputs[:1]]
        for_host = (state.decision.action, ended, pack_metrics(report))
        return self.carry.pack((step, state)), Packed.of(for_host, as_float32)

    def looped(
        self, constants: Arrays, carry: Arrays, records: Array, handle: Array
    ) -> tuple[Arrays, Packed]:
        """`once` for as long as the host answers its result with new records.

        The second result only tells the host how its messages are laid out.
        """
        once = jax.jit(self.once)  # Traced once, for its shapes and for the loop.

        def body(loop: tuple[Array, Array, Arrays]) -> tuple[Array, Array, Arrays]:
            _, records, carry = loop
            carry, for_host = once(constants, carry, records)
            return *callback.exchange(handle, for_host.arrays["float32"], records), carry

        layout = jax.eval_shape(once, constants, carry, records)[1].layout
        *_, carry = jax.lax.while_loop(lambda loop: loop[0], body, (jnp.bool(True), records, carry))
        return carry, Packed({}, layout)
