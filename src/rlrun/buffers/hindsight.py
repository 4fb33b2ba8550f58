"""Hindsight experience replay (Andrychowicz et al. 2017)."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.buffers.goal_ends import GoalEnds
from rlrun.buffers.prioritized import Prioritized, PrioritizedReplay
from rlrun.buffers.ring import Ring
from rlrun.buffers.uniform import UniformReplay
from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.fields import TRACED, Fraction
from rlrun.core.types import Batch, Feedback, Key, Obs, Transition
from rlrun.ops import sequences


class Hindsight(NamedTuple):
    """A replay, and where the episodes in it end. There are at most as many as it has slots."""

    replay: Ring | Prioritized
    episodes: Array
    """`[slot, env]`: the number of each step's episode, modulo the slots."""
    last_slots: Array
    """`[episode, env]`: the slot of each episode's newest step."""
    # These two repeat what the arrays above hold. Reading those before a write would copy them.
    newest_episode: Array
    has_ended: Array
    goal_ends: GoalEnds | None
    """None for an env with `compute_terminated`."""


@component
class HindsightReplay(PrioritizedReplay):
    """Replays steps as if their goal had been one that their own episode went on to achieve.

    With memory, a sequence goes on from the carry that it had under the old goal.

    Attributes:
        strategy: The new goal. `future`: what any step from this one on achieved. `final`: what
            the episode's last step did.
        relabel_share: The share of samples that get a new goal.
        alpha: The priority exponent, such as 0.6. A step's priority comes from its last error,
            under whichever goal it had then. None: it samples uniformly.
        goal_env: Where the goals are in an observation, and what they pay. The run fills it in.
    """

    _: KW_ONLY
    strategy: Literal["future", "final"] = "future"
    relabel_share: Fraction = 0.8
    alpha: Fraction | None = None  # type: ignore[assignment]
    goal_env: Annotated[Any, TRACED] = None

    @property
    def replay(self) -> Any:
        """The buffer that stores the steps."""
        sizes = (self.spaces, self.capacity, self.batch_size)
        if self.alpha is None:
            return UniformReplay(*sizes, episode_steps=self.episode_steps)
        fields = (*sizes, self.alpha, self.beta_start, self.beta_steps, self.min_priority)
        return PrioritizedReplay(*fields, episode_steps=self.episode_steps)

    def init(self, example: Transition) -> Any:
        ring = _ring_of(replay := self.replay.init(example))
        zeros = jnp.zeros((ring.slots, ring.envs), jnp.int32)
        infers_ends = self.goal_env is not None and not self.goal_env.computes_termination
        goal_ends = GoalEnds.empty() if infers_ends else None
        return Hindsight(replay, zeros, zeros, zeros[0], jnp.zeros(ring.envs, bool), goal_ends)

    def add(self, state: Any, transitions: Transition) -> Any:
        ring = _ring_of(replay := self.replay.add(state.replay, transitions))
        episode = (state.newest_episode + state.has_ended) % ring.slots
        episodes = state.episodes.at[ring.slot(0)].set(episode)
        last_slots = state.last_slots.at[episode, jnp.arange(ring.envs)].set(ring.slot(0))
        has_ended = transitions.terminated | transitions.truncated
        if (goal_ends := state.goal_ends) is not None:
            paid, best, _ = self._ask_env(transitions, [], [])
            goal_ends = goal_ends.add(best - paid, transitions.terminated, transitions.truncated)
        return Hindsight(replay, episodes, last_slots, episode, has_ended, goal_ends)

    def sample(self, state: Any, window: int, key: Key, step: Step) -> Batch:
        ring, (draw_key, goal_key) = _ring_of(state.replay), jax.random.split(key)
        batch: Batch = self.replay.sample(state.replay, window, draw_key, step)
        if self.alpha is None:
            ages, envs = ring.draw_places(self.batch_size, draw_key)
        else:
            ages, envs = state.replay.places(batch.indices)
        coin, place = jax.random.uniform(goal_key, (2, self.batch_size))
        ages = ring.starts(ages, window)[:, None] - _episode_starts(batch.window)
        goal = self.goals(state, ages.clip(0).ravel(), envs.repeat(window), place.repeat(window))
        relabelled = self.relabel(trees.join_time(batch.window), goal, state.goal_ends)
        relabelled = sequences.with_previous_rewards(trees.split_time(relabelled, window))
        return batch._replace(
            window=trees.select_rows(coin < self.relabel_share, relabelled, batch.window)
        )

    def goals(self, state: Hindsight, ages: Array, envs: Array, place: Array) -> Array:
        """What the episode of each of these steps achieved. `place`, from 0 to 1, says when."""
        ring = _ring_of(state.replay)
        goal_ages = ring.age(state.last_slots[state.episodes[ring.slot(ages), envs], envs])
        if self.strategy == "future":
            later_steps = ages - goal_ages
            goal_ages += jnp.minimum(place * (later_steps + 1), later_steps).astype(jnp.int32)
        reached = trees.at_time(ring.windows(goal_ages, envs, 1).window.next_obs, 0)
        return jnp.asarray(self.goal_env.achieved(reached.value))

    def relabel(
        self, steps: Transition, goal: Array, goal_ends: GoalEnds | None = None
    ) -> Transition:
        """`steps` with another goal, and with the rewards and terminations that go with it."""
        env = self.goal_env
        if goal_ends is None:
            # The old goal's answer matters only where a step terminated.
            old = trees.select_rows(steps.terminated, env.desired(steps.next_obs.value), goal)
            paid, best, (reward, ends, old_ends) = self._ask_env(steps, [goal], [goal, old])
        else:
            paid, best, (reward,) = self._ask_env(steps, [goal], [])
            ends, old_ends = goal_ends.ends(best - reward), goal_ends.ends(best - paid)
        ended_by_goal = steps.terminated & old_ends
        # What the old goal does not explain holds under any: a cost of acting, or a crash.
        rest, terminated = steps.reward - paid, ends | (steps.terminated & ~ended_by_goal)
        # But a rest that only steps at their goal get is a bonus for that goal.
        at_goal = (paid >= best) | ended_by_goal
        rest = jnp.minimum(rest, jnp.max(rest, where=~at_goal, initial=0))

        def with_goal(obs: Obs) -> Obs:
            return obs._replace(value=env.with_desired(obs.value, goal))

        return steps._replace(
            obs=with_goal(steps.obs),
            next_obs=with_goal(steps.next_obs),
            reward=reward + rest,
            terminated=terminated,
            # An episode that the old goal ended still ends here, but is now bootstrapped.
            truncated=steps.truncated | steps.terminated,
        )

    def reprioritize(self, state: Any, batch: Batch, feedback: Feedback) -> Any:
        return state._replace(replay=self.replay.reprioritize(state.replay, batch, feedback))

    def truncate(self, state: Any, envs: Array) -> Any:
        replay = self.replay.truncate(state.replay, envs)
        return state._replace(replay=replay, has_ended=state.has_ended | envs)

    def _ask_env(
        self, steps: Transition, rewarded: list[Array], ending: list[Array]
    ) -> tuple[Array, Array, list[Array]]:
        """What the steps' own goals paid, what reaching a goal pays, and the other answers."""
        env = self.goal_env
        achieved = env.achieved(steps.next_obs.value)
        own = [env.desired(obs.value) for obs in (steps.obs, steps.next_obs)]
        before, after, best, *answers = env.compute(achieved, [*own, achieved, *rewarded], ending)
        # An env that moves a goal once it is reached may show the next one in either observation.
        was_before = jnp.abs(steps.reward - before) < jnp.abs(steps.reward - after)
        return jnp.where(was_before, before, after), best, answers


def _episode_starts(window: Transition) -> Array:
    """`[batch, time]`: where each step's episode starts in its window. Those share a new goal."""
    follows_end = jnp.roll(window.terminated | window.truncated, 1, axis=1)
    return jax.lax.cummax(follows_end * jnp.arange(follows_end.shape[1]), axis=1)


def _ring_of(replay: Ring | Prioritized) -> Ring:
    return replay.ring if isinstance(replay, Prioritized) else replay
