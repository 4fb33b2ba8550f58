"""Normalising observations and rewards. The buffer and the reports keep the env's own values."""

from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from rlrun.core import trees
from rlrun.core.component import component
from rlrun.core.types import Batch, Obs, PyTree, Transition, over_time
from rlrun.ops import heavy_tails
from rlrun.ops.moments import Moments
from rlrun.spaces.kinds import Box
from rlrun.spaces.leaves import ALIVE, Leaf
from rlrun.spaces.sets import with_axes
from rlrun.spaces.signature import ACHIEVED_GOAL, DESIRED_GOAL, Spaces
from rlrun.spaces.team import Team

LINEAR_UP_TO = 5.0
"""Beyond this many standard deviations, a normalised observation grows as a logarithm."""

REWARD_LIMIT = 10.0
"""Normalised rewards are clipped to this many standard deviations of the return."""

GOALS = ((ACHIEVED_GOAL,), (DESIRED_GOAL,))

ObsMoments = dict[str, Moments]
"""For each array by its name. With `log_obs` it has two more, whose names end as follows."""

SIZES, LOGARITHMS = ".sizes", ".logarithms"


class NormalizerState(NamedTuple):
    in_use: ObsMoments
    """Fixed within an iteration, so that a learner sees an observation as the policy saw it."""
    running: ObsMoments
    returns: Moments | None
    """For a team, of its return and then of each agent's."""
    discounted: Array | None
    taken: ObsMoments | None = None
    """Those of the run whose weights this one started from."""


@component
class Normalizer:
    """Every observation reaches a network through it, and so it also applies `spaces.columns`.

    Attributes:
        normalize_obs: `auto` leaves images alone, and resolves entries that vary by however little.
        clip_obs: The largest normalised value. None: large ones are squashed, and stay apart.
        log_obs: An entry is read by its logarithm, as far as it spans orders of magnitude.
        pools_goals: Both goals get the statistics of both, as hindsight swaps them.
        keeps_taken: Statistics from a warm start stay in use, for each entry that had varied.
    """

    spaces: Spaces
    normalize_obs: bool | Literal["auto"]
    normalize_reward: bool
    clip_reward: float | None
    gamma: float
    _: KW_ONLY
    clip_obs: float | None = None
    log_obs: bool = False
    pools_goals: bool = False
    keeps_taken: bool = False

    def init(self, num_envs: int) -> NormalizerState:
        def empty() -> ObsMoments:
            in_sets = self.spaces.seen.row_masks  # Their rows share the statistics.
            shapes = {leaf.name: leaf.space.shape[leaf in in_sets :] for leaf in self._leaves()}
            for name, shape in list(shapes.items()) if self.log_obs else ():
                shapes |= {name + SIZES: (2, *shape), name + LOGARITHMS: shape}
            return {name: Moments.empty(shape) for name, shape in shapes.items()}

        state = NormalizerState(empty(), empty(), None, None, empty() if self.keeps_taken else None)
        if not self.normalize_reward:
            return state
        shape = (1 + len(self.spaces.agents),) if self.spaces.agents else ()
        return state._replace(
            returns=Moments.empty(shape), discounted=jnp.zeros((num_envs, *shape))
        )

    def observe(self, state: NormalizerState, transitions: Transition) -> NormalizerState:
        value = self.spaces.as_seen(transitions.obs.value, jnp)
        running = dict(state.running)
        for leaf in self._leaves():
            running |= self._observed(running, value, leaf)
        state = state._replace(running=running)
        if state.returns is None or state.discounted is None:
            return state
        before = (over_time(self.gamma, transitions.duration) * state.discounted.T).T
        discounted = before + _rewards(transitions)
        state = state._replace(returns=state.returns.add(discounted), discounted=discounted)
        return self.truncate(state, transitions.terminated | transitions.truncated)

    def refreshed(self, state: NormalizerState) -> ObsMoments:
        """The statistics to use in the next iteration."""
        if state.taken is None:
            return state.running

        def choose(taken: Moments, running: Moments) -> Moments:
            has_varied = (taken.samples > 0) & (taken.variance > 0)
            mean, variance = trees.select(has_varied, taken[:2], running[:2])
            return Moments(mean, variance, running.samples)

        return {name: choose(state.taken[name], each) for name, each in state.running.items()}

    def of_dataset(self, state: NormalizerState, steps: Transition) -> NormalizerState:
        """The statistics of consecutive `steps`, in use at once."""
        moments = self.observe(state._replace(returns=None), steps).running
        state = state._replace(in_use=moments, running=moments)
        if state.returns is None:
            return state

        def discount(before: Array, step: tuple[Any, ...]) -> tuple[Array, Array]:
            reward, duration, ended = step
            total = over_time(self.gamma, duration) * before + reward
            return jnp.where(ended, 0, total), total

        rewards, ended = _rewards(steps), steps.terminated | steps.truncated
        first = jnp.zeros_like(rewards[0])
        returns = jax.lax.scan(discount, first, (rewards, steps.duration, ended))[1]
        return state._replace(returns=state.returns.add(returns))

    def truncate(self, state: NormalizerState, envs: Array) -> NormalizerState:
        if state.discounted is None:
            return state
        return state._replace(discounted=jnp.where(envs, 0, state.discounted.T).T)

    def obs(self, moments: ObsMoments, obs: Obs) -> Obs:
        seen, value = self.spaces.seen, self.spaces.as_seen(obs.value, jnp)

        def array_for(leaf: Leaf) -> Array:
            if leaf.name not in moments or not isinstance(leaf.space, Box):
                return jnp.asarray(seen.array(value, leaf))
            floats, own = self._floats(value, leaf), moments[leaf.name]
            normalized = self._normalized(floats, own)
            if self.log_obs:
                sizes, of_logarithms = moments[leaf.name + SIZES], moments[leaf.name + LOGARITHMS]
                by_log = self._normalized(heavy_tails.symlog(floats, sizes), of_logarithms)
                normalized += heavy_tails.share(own, sizes) * (by_log - normalized)
            return normalized / leaf.space.scale  # The model applies the scale.

        return obs._replace(value=seen.build(array_for))

    def batch(
        self, state: NormalizerState, batch: Batch, multipliers: Array | None = None
    ) -> Batch:
        """With `multipliers`, its rewards are the Lagrangian's. No clipping caps a cost's price."""
        window, rewards = batch.window, _rewards(batch.window)
        if state.returns is not None:
            # The mean is not subtracted, as that would change the optimal policy.
            rewards = jnp.clip(rewards / state.returns.std, -REWARD_LIMIT, REWARD_LIMIT)
        if self.clip_reward is not None:
            rewards = jnp.clip(rewards, -self.clip_reward, self.clip_reward)
        if multipliers is not None and window.costs is not None:
            price = (window.costs * multipliers).sum(axis=-1, keepdims=window.agents is not None)
            rewards -= price if state.returns is None else price / state.returns.std
        if window.agents:
            agents = window.agents._replace(reward=rewards[..., 1:])
            window, rewards = window._replace(agents=agents), rewards[..., 0]
        obs, next_obs = (self.obs(state.in_use, obs) for obs in (window.obs, window.next_obs))
        return batch._replace(window=window._replace(obs=obs, next_obs=next_obs, reward=rewards))

    @staticmethod
    def is_vector(leaf: Leaf) -> bool:
        return isinstance(leaf.space, Box) and not leaf.space.is_image

    def _normalized(self, floats: Array, moments: Moments) -> Array:
        std = moments.relative_std if self.normalize_obs == "auto" else moments.std
        if self.clip_obs is not None:
            return jnp.clip((floats - moments.mean) / std, -self.clip_obs, self.clip_obs)
        # A network has learnt nothing about an entry that never varied, and has no unit for it.
        deviation = jnp.where(moments.variance > 0, floats - moments.mean, 0)
        size, edge = jnp.abs(deviation), LINEAR_UP_TO * std
        # The logarithms are apart, since the ratio may pass the largest float.
        beyond = LINEAR_UP_TO * (1 + jnp.log(jnp.maximum(size, edge)) - jnp.log(edge))
        return jnp.where(size > edge, jnp.sign(deviation) * beyond, deviation / std)

    def _leaves(self) -> list[Leaf]:
        boxes = [leaf for leaf in self.spaces.seen.leaves if isinstance(leaf.space, Box)]
        boxes = [leaf for leaf in boxes if not (self.spaces.agents and leaf.path == (ALIVE,))]
        features = {leaf for each in self.spaces.seen.sets for leaf in (each.rows, each.edges)}
        boxes = [x for x in boxes if x in features or x not in self.spaces.seen.row_masks]
        if self.normalize_obs == "auto":
            return [leaf for leaf in boxes if self.is_vector(leaf)]
        return boxes if self.normalize_obs else []

    def _observed(self, moments: ObsMoments, value: PyTree, leaf: Leaf) -> ObsMoments:
        """The new moments of one array."""
        floats, alive, exact = self._floats(value, leaf), None, self.clip_obs is None
        if self.pools_goals and leaf.path in GOALS:
            floats = jnp.concatenate([self._floats(value, leaf._replace(path=p)) for p in GOALS])
        elif self.spaces.agents and (agent := Team.of(self.spaces).owner_of(leaf)) is not None:
            # An absent agent's observation is only a blank.
            alive = Team.of(self.spaces).alive(value)[:, agent]
        if leaf in self.spaces.seen.row_masks:
            is_real = self.spaces.seen.real_rows(value, leaf)
            alive = (is_real if alive is None else is_real & alive[:, None]).ravel()
            floats = trees.join_time(floats)
            floats = jnp.where(with_axes(alive, floats.ndim), floats, 0)

        def added(name: str, batch: Array) -> Moments:
            if alive is None:
                return moments[name].add(batch, exact=exact)
            new = moments[name].add(batch, alive.reshape(-1, *[1] * (batch.ndim - 1)), exact)
            return trees.select(alive.any(), new, moments[name])

        found = {leaf.name: added(leaf.name, floats)}
        if self.log_obs:
            sizes = found[leaf.name + SIZES] = added(leaf.name + SIZES, heavy_tails.sizes(floats))
            logarithms = heavy_tails.symlog(floats, sizes)
            found[leaf.name + LOGARITHMS] = added(leaf.name + LOGARITHMS, logarithms)
        return found

    def _floats(self, value: PyTree, leaf: Leaf) -> Array:
        return jnp.asarray(self.spaces.seen.array(value, leaf), jnp.float32)


def _rewards(steps: Transition) -> Array:
    """For a team, its reward and then each agent's along a last axis."""
    if steps.agents is None:
        return steps.reward
    return jnp.concatenate([steps.reward[..., None], steps.agents.reward], axis=-1)
