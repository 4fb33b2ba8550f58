"""The compiled half of the Python loop: what happens between two steps of the envs.

With a replay buffer, the agent picks its next action before it updates, and with weights that it
renews every `train.lag` steps of each env. So workers can step the envs during the updates. Every
`env.manager` uses this order, so results do not depend on whether the two overlap.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.actor import Carry, Deployed
from rlrun.agent import Agent
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.packing import Arrays, Layout, Packed, as_float32
from rlrun.core.types import Decision, Key, Metrics, Obs, Outcome, Transition
from rlrun.loops.common import StepKeys, TrainState, init_train_state, keys_from, record_step
from rlrun.loops.records import read_bytes
from rlrun.loops.reports import pack_metrics
from rlrun.networks.recurrent import ACTOR
from rlrun.ops import control
from rlrun.system import callback

MOST_LOOPED_STEPS = 4096
"""In one call of `PackedStep.looped`, which derives their keys beforehand."""


class State(NamedTuple):
    training: TrainState
    obs: Obs
    decision: Decision
    """The action for `obs`, which the envs have not taken yet."""
    lagged: Deployed | None = None
    """The weights that act, unless those are the newest."""

    @property
    def weights(self) -> Deployed:
        return self.lagged or self.training.agent.deployed


class Acted(NamedTuple):
    """A decision for each env, and the actor's carry that it was made with."""

    decision: Decision
    carry: Carry


class Message(NamedTuple):
    """What the host gets after each step, as one vector of float32 in this order."""

    is_broken: Array
    """Whether the action holds a NaN, which must not reach an env."""
    action: Array
    ended: list[Array]
    report: Packed


StepResult = tuple[Step, State, Metrics]


def initial_state(agent: Agent, seed: Array, step: Step, obs: Obs) -> State:
    training = init_train_state(agent, seed)
    weights, lags = training.agent.deployed, not agent.is_on_policy and agent.lag > 1
    decision = agent.act(weights, training.agent.memory, obs, agent.acting_key(seed, step), step)
    return State(training, obs, decision, weights if lags else None)


class Keys(NamedTuple):
    """For learning from a step, and for acting after it."""

    update: Key
    act: Key

    @staticmethod
    def of(keys_at: Callable[[Any], StepKeys], time: Any) -> "Keys":
        return Keys(keys_at(time).update, keys_at(time + 1).act)


def store_and_act(
    agent: Agent,
    keys: Keys,
    step: Step,
    state: State,
    outcome: Outcome,
    obs: Obs,
    ahead: Acted | None = None,
) -> StepResult:
    """Store the step that began at `step`, and pick the action for the observation after it.

    `ahead` is what `act_ahead` has picked already, which counts unless the weights are renewed.
    """
    step, state, report = _store(agent, step, state, outcome, obs)
    return step, _act(agent, keys.act, step, state, ahead), report


def learn(agent: Agent, keys: Keys, step: Step, state: State, *, learns: bool | None) -> StepResult:
    """Learn, if the step that ended at `step` ends an iteration."""
    updated, metrics = agent.update(state.training.agent, keys.update, step, learns)
    return step, state._replace(training=state.training._replace(agent=updated)), metrics


def train_step(
    agent: Agent,
    keys: Keys,
    step: Step,
    state: State,
    outcome: Outcome,
    obs: Obs,
    ahead: Acted | None = None,
    *,
    learns: bool | None,
) -> StepResult:
    step, state, report = _store(agent, step, state, outcome, obs)
    if not agent.is_on_policy:
        state = _act(agent, keys.act, step, state, ahead)
    step, state, metrics = learn(agent, keys, step, state, learns=learns)
    if agent.is_on_policy:
        state = _act(agent, keys.act, step, state, ahead)
    return step, state, report | metrics


def act_ahead(
    agent: Agent,
    seed: Array,
    step: Step,
    weights: Deployed,
    outcome: Outcome,
    obs: Obs,
    before: tuple[Obs, Acted] | None,
) -> Acted:
    """Act at a `step` that the state has not reached. Memory needs the step `before` `outcome`."""
    carry = None
    if before:
        earlier, acted = before
        steps = Transition.of(earlier, acted.decision, outcome)
        carry = agent.next_carry(weights, acted.carry, steps)
    return Acted(agent.act(weights, carry, obs, agent.acting_key(seed, step), step), carry)


@functools.partial(jax.jit, donate_argnums=3)
def truncate_episodes(
    agent: Agent,
    seed: Array,
    step: Step,
    state: State,
    lost: Array,
    obs: Obs,
    ahead: Acted | None = None,
) -> State:
    """Truncate the episodes of the `lost` envs, and continue from new observations.

    With `ahead`, those envs have acted on them already, and the others keep what they have.
    """
    before = state.training
    training = TrainState(
        agent=agent.truncate(before.agent, lost),
        returns=jnp.where(lost, 0, before.returns),
        lengths=jnp.where(lost, 0, before.lengths),
    )
    if ahead is None:
        key = agent.acting_key(seed, step)
        return _act(agent, key, step, state._replace(training=training, obs=obs))
    obs, decision = trees.select_rows(lost, (obs, ahead.decision), (state.obs, state.decision))
    return State(training, obs, decision, state.lagged)


def acted_of(state: State) -> Acted:
    carry = state.training.agent.memory
    return Acted(state.decision, carry and carry._replace(carry={ACTOR: carry.carry[ACTOR]}))


def acted_layout(state: State) -> Layout:
    return Layout.of(acted_of(state), as_float32, batch_axes=1)


def _store(agent: Agent, step: Step, state: State, outcome: Outcome, obs: Obs) -> StepResult:
    before = (state.training, state.obs, state.decision)
    training, report = record_step(agent, *before, outcome, state.lagged)
    return step.after(agent.num_envs), state._replace(training=training, obs=obs), report


def _act(agent: Agent, key: Key, step: Step, state: State, ahead: Acted | None = None) -> State:
    renews, own = step.crossings(agent.sync_steps) > 0, state.training.agent
    if state.lagged:
        state = state._replace(lagged=trees.select(renews, own.deployed, state.lagged))

    def act() -> Acted:
        decision = agent.act(state.weights, own.memory, state.obs, key, step)
        return acted_of(state)._replace(decision=decision)

    decision, carry = act() if ahead is None else control.cond(renews, act, lambda: ahead)
    if own.memory and carry:
        own = own._replace(memory=carry._replace(carry=own.memory.carry | carry.carry))
    return state._replace(training=state.training._replace(agent=own), decision=decision)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PackedStep:
    """One of the functions above, on packed arrays, so that few arrays go in and out.

    Attributes:
        function: `act_ahead`, `store_and_act`, `learn` or `train_step`.
        learns: For the last two, as in `Agent.update`.
        constants: The layout of the agent and the seed.
        carry: The layout of the step count and the state.
    """

    function: Callable[..., Any]
    learns: bool | None
    constants: Layout
    carry: Layout

    def once(
        self,
        constants: Arrays,
        carry: Arrays,
        records: Array | None = None,
        ahead: Array | None = None,
    ) -> tuple[Arrays, list[Packed]]:
        """The new carry, and a `Message` for the host."""
        agent, seed = self.constants.unpack(constants)
        step, state = self.carry.unpack(carry)
        begin = step.after(-agent.num_envs) if self.function is learn else step
        keys = Keys.of(keys_from(agent, seed, begin, 2), 0)
        step, state, message = self._step(agent, keys, step, state, records, ahead)
        return self.carry.pack((step, state)), [message]

    def ahead(
        self, constants: Arrays, carry: Arrays, step: Array, records: Array, before: Any
    ) -> Array:
        """`act_ahead`, where `before` is None or earlier records and their packed `Acted`."""
        (agent, seed), (_, state) = self.constants.unpack(constants), self.carry.unpack(carry)
        layout, inputs = acted_layout(state), read_bytes(agent.spaces, records)
        if before:
            before = read_bytes(agent.spaces, before[0])[1], layout.unpack({"float32": before[1]})
        acted = self.function(agent, seed, Step(*step), state.weights, *inputs, before)
        rows: Array = layout.pack(acted)["float32"]
        return rows

    def looped(
        self, constants: Arrays, carry: Arrays, records: Array, handle: Array
    ) -> tuple[Arrays, list[Packed]]:
        """`once` for as long as the host answers its result with new records.

        `store_and_act` is followed by `learn`. The second result only tells the host how its
        messages are laid out.
        """
        agent, seed = self.constants.unpack(constants)
        step, state = self.carry.unpack(carry)
        keys_at = keys_from(agent, seed, step, MOST_LOOPED_STEPS + 1)

        @jax.jit  # Traced once, for its shapes and for the loop.
        def once(time: Array, step: Step, state: State, records: Array) -> Any:
            keys = Keys.of(keys_at, time)
            step, state, message = self._step(agent, keys, step, state, records, None)
            messages, zero = [message], jnp.uint32(0)
            if self.function is store_and_act:  # The envs step during the update.
                zero = callback.post(handle, _floats(message))
                posted = step._replace(high=step.high + zero)
                learning = dataclasses.replace(self, function=learn)
                _, state, message = learning._step(agent, keys, posted, state, None, None)
                messages.append(message)
            answer = callback.exchange(handle + jnp.int32(zero), _floats(message), records)
            return step, state, messages, answer

        def body(loop: Any) -> Any:
            _, time, *inputs = loop
            step, state, _, (go_on, records) = once(time, *inputs)
            return go_on, time + 1, step, state, records

        first = (jnp.int32(0), step, state, records)
        last = jax.lax.while_loop(lambda loop: loop[0], body, (jnp.bool(True), *first))
        messages = jax.eval_shape(once, *first)[2]
        return self.carry.pack(last[2:4]), [Packed({}, each.layout) for each in messages]

    def _step(
        self, agent: Agent, keys: Keys, step: Step, state: State, records: Any, ahead: Any
    ) -> tuple[Step, State, Packed]:
        inputs: list[Any] = [] if records is None else [*read_bytes(agent.spaces, records)]
        inputs += [] if ahead is None else [acted_layout(state).unpack({"float32": ahead})]
        options = {} if self.function is store_and_act else {"learns": self.learns}
        step, state, report = self.function(agent, keys, step, state, *inputs, **options)
        ended = [outcome.terminated | outcome.truncated for outcome in inputs[:1]]
        action = state.decision.action
        message = Message(~trees.all_finite(action), action, ended, pack_metrics(report))
        return step, state, Packed.of(message, as_float32)


def _floats(message: Packed) -> Array:
    floats: Array = message.arrays["float32"]
    return floats
