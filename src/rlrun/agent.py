"""An agent: a policy, a buffer and a learner joined into pure functions. It never sees an env."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.addons.normalizer import Normalizer, NormalizerState, ObsMoments
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.protocols import Addon, Buffer, Learner, Policy
from rlrun.core.signature import Spaces
from rlrun.core.types import (
    Action,
    Decision,
    Key,
    LearnerState,
    Mask,
    Metrics,
    Obs,
    PyTree,
    Transition,
)
from rlrun.ops import choices


class Actor(NamedTuple):
    """The part of the state that acting needs."""

    params: PyTree
    obs_moments: ObsMoments


class AgentState(NamedTuple):
    learner: LearnerState
    buffer: PyTree
    normalizer: NormalizerState
    addon: PyTree

    @property
    def actor(self) -> Actor:
        return Actor(self.learner.params, self.normalizer.in_use)


@component
class Agent:
    spaces: Spaces
    policy: Policy
    buffer: Buffer
    learner: Learner
    normalizer: Normalizer
    addon: Addon | None
    num_envs: int
    rollout: int
    updates: int
    warmup: int

    @property
    def iteration_steps(self) -> int:
        return self.num_envs * self.rollout

    def init(self, key: Key) -> AgentState:
        return AgentState(
            self.learner.init(key),
            self.buffer.init(self.blank_transitions()),
            self.normalizer.init(self.num_envs),
            self.addon.init(jax.random.fold_in(key, 1)) if self.addon else None,
        )

    def blank_transitions(self) -> Transition:
        obs, action, no = self.spaces.blank_obs(), self.spaces.blank_action(), jnp.bool(False)
        log_prob = jnp.zeros(action.shape) if self.learner.needs_log_prob else None
        one = Transition(obs, jnp.asarray(action), log_prob, obs, jnp.float32(0), no, no)
        return trees.repeat(one, self.num_envs)

    def output(self, actor: Actor, obs: Obs, key: Key | None = None) -> Any:
        return self.learner.forward(actor.params, self.normalizer.obs(actor.obs_moments, obs), key)

    def predict(self, actor: Actor, obs: Obs) -> Action:
        """The greedy action."""
        return self.policy.predict(self.output(actor, obs), self._legal(obs))

    def sample(self, actor: Actor, obs: Obs, key: Key, step: Step) -> Decision:
        """The exploring action."""
        output = self.output(actor, obs, jax.random.fold_in(key, 1))
        return self.policy.sample(output, self._legal(obs), key, step)

    def act(self, state: AgentState, obs: Obs, key: Key, step: Step) -> Decision:
        """The action to train with: uniformly random during the warm-up, exploring after it."""

        def explore() -> Decision:
            return self._to_store(self.sample(state.actor, obs, key, step))

        if not self.warmup:
            return explore()
        decision: Decision = jax.lax.cond(
            step.reached(self.warmup), explore, lambda: self._to_store(self._at_random(obs, key))
        )
        return decision

    def observe(self, state: AgentState, transitions: Transition) -> AgentState:
        return state._replace(
            buffer=self.buffer.add(state.buffer, transitions),
            normalizer=self.normalizer.observe(state.normalizer, transitions),
        )

    def update(self, state: AgentState, key: Key, step: Step) -> tuple[AgentState, Metrics]:
        """Learn, if an iteration ends at `step` and the warm-up is over.

        Returns the number of `updates` made, and the learner's metrics summed over them.
        """
        ends = step.crossings(self.iteration_steps) > 0
        count = jnp.where(ends & step.reached(self.warmup + 1), self.updates, 0)
        # Jitted so that it is traced once, for its shapes and for the loop.
        once = jax.jit(lambda state, index: self._update_once(state, *self.turn(key, step, index)))

        def accumulate(index: Array, carry: tuple[AgentState, Metrics]) -> PyTree:
            state, metrics = once(carry[0], index)
            return state, trees.each(jnp.add, carry[1], metrics)

        zeros = trees.each(jnp.zeros_like, jax.eval_shape(once, state, count)[1])
        state, metrics = jax.lax.fori_loop(0, count, accumulate, (state, zeros))
        in_use = trees.select(ends, state.normalizer.running, state.normalizer.in_use)
        return state._replace(normalizer=state.normalizer._replace(in_use=in_use)), metrics

    def turn(self, key: Key, end: Step, index: Array) -> tuple[Key, Key, Step]:
        """The keys to sample and to learn with, and the clock, for one update of an iteration.

        Each update gets an even share of the iteration's steps, so that periods and schedules mean
        the same however the iterations are cut.
        """
        share, rest = divmod(self.iteration_steps, self.updates)
        start = end.after(index * share + jnp.minimum(index, rest) - self.iteration_steps)
        sample_key, learn_key = (jax.random.fold_in(key, 2 * index + use) for use in (0, 1))
        return sample_key, learn_key, start.after(share + (index < rest))

    def schedules(self, step: Step) -> Metrics:
        return {**self.policy.schedules(step), **self.learner.schedules(step)}

    def _update_once(
        self, state: AgentState, sample_key: Key, learn_key: Key, step: Step
    ) -> tuple[AgentState, Metrics]:
        batch = self.buffer.sample(state.buffer, self.learner.window, sample_key, step)
        batch = self.normalizer.batch(state.normalizer, batch)
        addon, addon_metrics = state.addon, Metrics()
        if self.addon:
            addon, batch, addon_metrics = self.addon.rewrite(state.addon, batch, step)
        learner, feedback = self.learner.learn(state.learner, batch, learn_key, step)
        buffer = self.buffer.reprioritize(state.buffer, batch, feedback)
        means = {**feedback.metrics, **addon_metrics}
        updates = jnp.float32(means.pop("updates", 1))
        sums = {name: updates * value for name, value in means.items()}
        return AgentState(learner, buffer, state.normalizer, addon), {**sums, "updates": updates}

    def _at_random(self, obs: Obs, key: Key) -> Decision:
        if self.spaces.discrete:
            legal = self._legal(obs)
            return Decision(choices.uniform(key, legal), -jnp.log(legal.sum(axis=-1)))
        shape = (self.num_envs, self.spaces.action_dims)
        return Decision(jax.random.uniform(key, shape, minval=-1), jnp.full(shape, -jnp.log(2.0)))

    def _to_store(self, decision: Decision) -> Decision:
        if not self.learner.needs_log_prob:
            return Decision(decision.action)
        if decision.log_prob is None:
            raise UsageError("This learner needs a policy whose Decision has a log_prob.")
        return decision

    def _legal(self, obs: Obs) -> Mask:
        count = len(jax.tree.leaves(obs)[0])
        return jnp.broadcast_to(self.spaces.legal(obs), (count, *self.spaces.choices.shape))
