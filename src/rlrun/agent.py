"""An agent: a policy, a buffer and a learner joined into pure functions. It never sees an env."""

from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.addons.normalizer import Normalizer, NormalizerState, ObsMoments
from rlrun.addons.recurrence import Recurrence
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import TRACED, Precision
from rlrun.core.metrics import RESERVED, merge_metrics
from rlrun.core.types import (
    Action,
    AgentOutcomes,
    Batch,
    Decision,
    Feedback,
    Key,
    LearnerState,
    Mask,
    Memory,
    Metrics,
    Obs,
    PyTree,
    Transition,
)
from rlrun.networks.recurrent import ACTOR
from rlrun.ops import control, sharding
from rlrun.ops.distributions import uniform_action
from rlrun.protocols import Addon, Buffer, Learner, Policy, Recurrent, StoresExtras, UsesExpert
from rlrun.spaces.signature import Spaces


class Actor(NamedTuple):
    """The part of the state that acting needs."""

    params: PyTree
    obs_moments: ObsMoments


class AgentState(NamedTuple):
    learner: LearnerState
    buffer: PyTree
    normalizer: NormalizerState
    addons: tuple[PyTree, ...]
    memory: Memory | None = None
    """For the observation that each env shows now."""

    @property
    def actor(self) -> Actor:
        return Actor(self.learner.params, self.normalizer.in_use)


class UpdateKeys(NamedTuple):
    """The random keys and the env step count of one update."""

    sample: Key
    learn: Key
    step: Step


@component
class Agent:
    """An iteration is `rollout` steps in each of `num_envs` envs, and then `updates` batches."""

    spaces: Spaces
    policy: Policy
    buffer: Buffer
    learner: Learner
    normalizer: Normalizer
    addons: Annotated[tuple[Addon, ...], TRACED]
    addon_names: tuple[str, ...]
    num_envs: int
    rollout: int
    updates: int
    warmup: int
    precision: Precision = "default"
    distinct_keys: bool = True
    warm_start: Annotated[dict[str, Array] | None, TRACED] = None
    """Tensors of another run's, by their names in `AgentState`, that replace the first ones."""
    recurrence: Recurrence | None = None
    """None without `model.memory`."""
    offline: bool = False
    """It learns from its buffer's `expert` alone, and observes nothing."""

    @property
    def iteration_steps(self) -> int:
        return self.num_envs * self.rollout

    @property
    def window(self) -> int:
        """The consecutive steps in one sample from the buffer."""
        steps = self.learner.window
        return self.recurrence.window(steps) if self.recurrence else steps

    def init(self, key: Key) -> AgentState:
        addon_keys = (self._other_key(key, n) for n in range(len(self.addons)))
        state = AgentState(
            self.learner.init(key),
            self.buffer.init(self.blank_transitions()),
            self.normalizer.init(self.num_envs),
            tuple(addon.init(key) for addon, key in zip(self.addons, addon_keys, strict=True)),
            self.recurrence.blank(self.num_envs) if self.recurrence else None,
        )
        if self.offline and (data := cast(UsesExpert, self.buffer).expert) is not None:
            steps = data.steps()
            state = state._replace(normalizer=self.normalizer.of_dataset(state.normalizer, steps))
        return _with_tensors(state, self.warm_start) if self.warm_start else state

    def blank_transitions(self) -> Transition:
        """One transition for each env, with the shapes and dtypes that are stored."""
        obs, action, no = self.spaces.blank_obs(), self.spaces.blank_action(), jnp.bool(False)
        one = Transition(
            obs=obs,
            action=jnp.asarray(action),
            log_prob=jnp.zeros(action.shape) if self.learner.needs_log_prob else None,
            next_obs=obs,
            reward=jnp.float32(0),
            terminated=no,
            truncated=no,
            extras=self.policy.blank_extras() if isinstance(self.policy, StoresExtras) else None,
        )
        if count := len(self.spaces.agents):
            one = one._replace(agents=trees.repeat(AgentOutcomes(one.reward, no, no), count))
        memory = self.recurrence.blank(self.num_envs) if self.recurrence else None
        return self.to_store(trees.repeat(one, self.num_envs), memory)

    def to_store(self, transitions: Transition, memory: Memory | None) -> Transition:
        """`transitions`, with the `memory` that their actions were chosen on."""
        if self.recurrence is None or memory is None:
            return transitions
        return self.recurrence.to_store(transitions, memory)

    def matmul_precision(self) -> AbstractContextManager[Any]:
        """The context in which the networks are traced. `default` leaves JAX's own setting."""
        if self.precision == "default":
            return nullcontext()
        context: AbstractContextManager[Any] = jax.default_matmul_precision(self.precision)
        return context

    # Acting.

    def output(self, actor: Actor, obs: Obs, key: Key | None = None) -> Any:
        obs = self.normalizer.obs(actor.obs_moments, sharding.shard(obs))
        with self.matmul_precision():
            return self.learner.forward(actor.params, obs, key)

    def predict(self, actor: Actor, obs: Obs) -> Action:
        """The greedy action."""
        return self.policy.predict(self.output(actor, obs), self._legal(obs))

    def sample(self, actor: Actor, obs: Obs, key: Key, step: Step) -> Decision:
        """The exploring action."""
        output = self.output(actor, obs, self._other_key(key))
        return self.policy.sample(output, self._legal(obs), key, step)

    def first_memory(self, count: int, names: tuple[str, ...] = (ACTOR,)) -> Memory | None:
        """The `Obs.memory` with which `count` episodes start, outside training."""
        return self.recurrence.blank(count, names) if self.recurrence else None

    def remember(
        self, actor: Actor, obs: Obs, action: Action, training: PyTree = None
    ) -> Memory | None:
        """The next `Obs.memory` of the same episodes. The caller adds the reward to it."""
        if self.recurrence is None:
            return None
        networks = self.network_params(LearnerState(actor.params, training))
        with self.matmul_precision():
            return self.recurrence.step(
                networks, self.normalizer.obs(actor.obs_moments, obs), action
            )

    def network_params(self, state: LearnerState) -> dict[str, PyTree]:
        return cast(Recurrent, self.learner).network_params(state)

    def at_random(self, obs: Obs, key: Key) -> Decision:
        """A uniformly random legal action."""
        decision = uniform_action(key, self._legal(obs), self.spaces.box_dims)
        return decision._replace(extras=self.blank_transitions().extras)

    def act(self, state: AgentState, obs: Obs, key: Key, step: Step) -> Decision:
        """The action to train with: uniformly random during the warm-up, exploring after it."""

        obs = obs._replace(memory=state.memory)

        def explore() -> Decision:
            return self._to_store(self.sample(state.actor, obs, key, step))

        if not self.warmup:
            return explore()
        return control.cond(
            step.reached(self.warmup), explore, lambda: self._to_store(self.at_random(obs, key))
        )

    def observe(self, state: AgentState, transitions: Transition) -> AgentState:
        """Store one transition of each env."""
        if self.offline:
            return state
        transitions = sharding.replicate(transitions)  # Every device can then draw any of them.
        transitions = self.to_store(transitions, state.memory)
        obs, action = transitions.obs, transitions.action
        memory = self.remember(state.actor, obs, action, state.learner.training)
        state = state._replace(
            buffer=self.buffer.add(state.buffer, transitions),
            normalizer=self.normalizer.observe(state.normalizer, transitions),
            memory=memory and memory.with_reward(transitions.reward),
        )
        return self._forget(state, transitions.terminated | transitions.truncated)

    def truncate(self, state: AgentState, envs: Array) -> AgentState:
        """End the episodes of the flagged envs after their newest step."""
        buffer = self.buffer.truncate(state.buffer, envs)
        normalizer = self.normalizer.truncate(state.normalizer, envs)
        return self._forget(state._replace(buffer=buffer, normalizer=normalizer), envs)

    def _forget(self, state: AgentState, ended: Array) -> AgentState:
        if self.recurrence is None or state.memory is None:
            return state
        return state._replace(memory=self.recurrence.reset(state.memory, ended))

    # Learning.

    def learns_at(self, step: int) -> bool:
        """Whether an iteration ends at `step`, and the warm-up is over."""
        return step % self.iteration_steps == 0 and step > self.warmup

    def update(
        self, state: AgentState, key: Key, step: Step, learns: bool | None = None
    ) -> tuple[AgentState, Metrics]:
        """Learn, if `learns_at(step)`. A caller that knows says so, which fixes the trip count.

        Returns the number of `updates` made, and the parts' metrics summed over them.
        """
        iteration_ends = step.crossings(self.iteration_steps) > 0
        count: Any = np.int32(self.updates * bool(learns))
        if learns is None:
            count = jnp.where(iteration_ends & step.reached(self.warmup + 1), self.updates, 0)
        # Jitted so that it is traced once, for its shapes and for the loop.
        once = jax.jit(lambda state, i: self._update_once(state, self.update_keys(key, step, i)))

        def accumulate(index: Array, carry: tuple[AgentState, Metrics]) -> PyTree:
            state, metrics = once(carry[0], index)
            return state, trees.each(jnp.add, carry[1], metrics)

        with self.matmul_precision():
            zeros = trees.each(jnp.zeros_like, jax.eval_shape(once, state, count)[1])
            state, metrics = jax.lax.fori_loop(np.int32(0), count, accumulate, (state, zeros))
        refreshed = self.normalizer.refreshed(state.normalizer)
        in_use = trees.select(iteration_ends, refreshed, state.normalizer.in_use)
        return state._replace(normalizer=state.normalizer._replace(in_use=in_use)), metrics

    def update_keys(self, key: Key, end: Step, index: Array) -> UpdateKeys:
        """The keys of update number `index` of the iteration that ends at `end`.

        The iteration's steps are split evenly among its updates, so that periods and schedules
        mean the same for any number of envs and updates.
        """
        steps, rest = divmod(self.iteration_steps, self.updates)
        start = end.after(index * steps + jnp.minimum(index, rest) - self.iteration_steps)
        sample_key, learn_key = (jax.random.fold_in(key, 2 * index + use) for use in (0, 1))
        return UpdateKeys(sample_key, learn_key, start.after(steps + (index < rest)))

    def schedules(self, step: Step) -> Metrics:
        learner_metrics = merge_metrics([("learner", self.learner.schedules(step))], _NOT_SCHEDULES)
        taken = {*_NOT_SCHEDULES, *learner_metrics}
        return merge_metrics([("policy", self.policy.schedules(step))], taken) | learner_metrics

    def _update_once(self, state: AgentState, keys: UpdateKeys) -> tuple[AgentState, Metrics]:
        batch = self.buffer.sample(state.buffer, self.window, keys.sample, keys.step)
        batch = self.normalizer.batch(state.normalizer, sharding.shard(batch))
        addon_states, addon_metrics, own_reward = [], [], batch.window.reward
        for name, addon, before in zip(self.addon_names, self.addons, state.addons, strict=True):
            after, batch, metrics = addon.rewrite(before, batch, keys.step)
            addon_states.append(after)
            addon_metrics.append((name, metrics))
        if self.addons and (agents := batch.window.agents):  # Each agent gets the team's bonus.
            reward = agents.reward + (batch.window.reward - own_reward)[..., None]
            batch = batch._replace(
                window=batch.window._replace(agents=agents._replace(reward=reward))
            )
        learner, feedback = self._learn(state.learner, batch, keys)
        buffer = self.buffer.reprioritize(state.buffer, *sharding.replicate((batch, feedback)))

        learner_metrics, taken = dict(feedback.metrics), {*RESERVED, *self.schedules(keys.step)}
        updates = jnp.float32(learner_metrics.pop("updates", 1))
        means = merge_metrics([("learner", learner_metrics)], taken)
        means |= merge_metrics(addon_metrics, {*taken, *means})
        means["largest_reward"] = jnp.abs((batch.window.agents or batch.window).reward).max()
        sums = {name: updates * value for name, value in means.items()}
        state = state._replace(learner=learner, buffer=buffer, addons=tuple(addon_states))
        return sharding.replicate(state), {**sums, "updates": updates}

    def _learn(
        self, state: LearnerState, batch: Batch, keys: UpdateKeys
    ) -> tuple[LearnerState, Feedback]:
        if self.recurrence is None:
            return self.learner.learn(state, batch, keys.learn, keys.step)
        with_memory = self.recurrence.for_learner(self.network_params(state), batch)
        state, feedback = self.learner.learn(state, with_memory, keys.learn, keys.step)
        if feedback.errors is None:
            return state, feedback
        return state, feedback._replace(errors=self.recurrence.errors(batch, feedback.errors))

    def _other_key(self, key: Key, index: int = 0) -> Key:
        """A key for a second user of `key`. `fold_in(key, n)` is `split(key, n + 1)[n]`."""
        beyond_any_split = 2**31 * self.distinct_keys
        return jax.random.fold_in(key, np.uint32(beyond_any_split + 2**16 * index + 1))

    def _to_store(self, decision: Decision) -> Decision:
        if (decision.extras is not None) != isinstance(self.policy, StoresExtras):
            raise UsageError("A policy needs both blank_extras() and Decision.extras, or neither.")
        if not self.learner.needs_log_prob:
            return decision._replace(log_prob=None)
        if decision.log_prob is None:
            raise UsageError("This learner needs a policy whose Decision has a log_prob.")
        return decision

    def _legal(self, obs: Obs) -> Mask:
        count = len(jax.tree.leaves(obs)[0])
        return jnp.broadcast_to(self.spaces.legal(obs), (count, *self.spaces.choices.shape))


_NOT_SCHEDULES = (*RESERVED, "loss")


def _with_tensors(state: AgentState, tensors: dict[str, Array]) -> AgentState:
    # A target network starts as the very same arrays as its network, and so is replaced with it.
    first = trees.by_name(state)
    twins = {id(first[name]): x for name, x in tensors.items() if name.startswith("learner/")}

    def replace(keys: Any, leaf: Array) -> Array:
        name = trees.name_of(keys)
        return tensors.get(name, twins.get(id(leaf), leaf) if name.startswith("learner/") else leaf)

    replaced: AgentState = jax.tree.map_with_path(replace, state)
    return replaced
