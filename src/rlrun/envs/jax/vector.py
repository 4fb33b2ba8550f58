"""Many copies of a JAX env in the agent's form, with a time limit and resets."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core import trees
from rlrun.core.clock import Step
from rlrun.core.component import component
from rlrun.core.errors import UsageError, user_code
from rlrun.core.info import PLAYER_RETURN, bad_duration
from rlrun.core.metrics import OUTSIDE
from rlrun.core.types import Action, AgentOutcomes, Key, Metrics, Obs, Outcome, PyTree
from rlrun.envs.curriculum import Curriculum
from rlrun.envs.jax.team import joined
from rlrun.protocols import JaxEnv
from rlrun.spaces.kinds import Joint
from rlrun.spaces.leaves import ALIVE, Leaf
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team
from rlrun.system.cache import cached_shapes


class EnvState(NamedTuple):
    inner: PyTree
    obs: Obs
    """The observation to act on. After an episode ends, it is the first of the next episode."""
    age: Array
    scheduled: Metrics | None = None
    """The values that a curriculum has given the env's fields for this episode."""


@component
class JaxVectorEnv:
    env: JaxEnv
    spaces: Spaces
    """The env's own, unless the config reshapes its actions or ignores its masks."""
    curriculum: Curriculum = ()
    """It applies where a method is given the run's step. `env` itself has the last values."""

    def reset(self, key: Key, count: int, step: Step | None = None) -> EnvState:
        return jax.vmap(lambda key: self._reset_one(key, step)[0])(jax.random.split(key, count))

    def step(
        self, states: EnvState, actions: Action, key: Key, end: Step | None = None
    ) -> tuple[EnvState, Outcome]:
        """Step every env, and reset at once those whose episode ended, at the run's step `end`."""

        def step_and_reset(state: EnvState, action: Action, keys: Key) -> tuple[EnvState, Outcome]:
            state, outcome = self.step_one(state, action, keys[0])
            ended = outcome.terminated | outcome.truncated
            fresh, outside = self._reset_one(keys[1], end)
            if outside is not None and (info := outcome.info):
                outcome = outcome._replace(info=info | {OUTSIDE: info[OUTSIDE] | (ended & outside)})
            return trees.select(ended, fresh, state), outcome

        return jax.vmap(step_and_reset)(states, actions, jax.random.split(key, (len(actions), 2)))

    def reset_one(self, key: Key) -> EnvState:
        return self._reset_one(key, None)[0]

    def _reset_one(self, key: Key, step: Step | None) -> tuple[EnvState, Array | None]:
        scheduled = None
        if self.curriculum and step is not None:
            scheduled = {
                name: jnp.interp(step.as_float(), *np.array([steps, values], np.float32))
                for name, steps, values in self.curriculum
            }
        env = self._with_fields(scheduled)
        inner, observation = env.reset(key)
        # Without weak types, a state has the same types before and after a checkpoint.
        inner = trees.each(lambda leaf: jnp.asarray(leaf, jnp.asarray(leaf).dtype), inner)
        state = EnvState(inner, self._obs(env, inner, observation), jnp.int32(0), scheduled)
        return state, self._is_outside(observation)

    def step_one(self, state: EnvState, action: Action, key: Key) -> tuple[EnvState, Outcome]:
        env = self._with_fields(state.scheduled)
        inner, outcome = env.step(state.inner, self.spaces.action.decode(action, jnp), key)
        obs, age = self._obs(env, inner, outcome.next_obs), state.age + 1
        limit = self.env.max_episode_steps
        terminated = jnp.asarray(outcome.terminated, bool).reshape(())
        timed_out = limit is not None and age >= limit
        truncated = jnp.logical_or(outcome.truncated, timed_out).reshape(())
        # Nothing bootstraps from a terminal observation, so the one before replaces a bad one.
        obs = trees.select(terminated & ~trees.all_finite(obs.value), state.obs, obs)
        if obs.mask is not None:
            mask = jnp.where(terminated | truncated, self.spaces.never_empty(obs.mask), obs.mask)
            obs = obs._replace(mask=mask)
        if self.spaces.players:
            outcome = _by_player(outcome, self.spaces.players)
        reward = jnp.asarray(outcome.reward, jnp.float32).reshape(())
        outside = self._is_outside(outcome.next_obs)
        info = _numbers(outcome.info or {})
        info |= {} if outside is None else {OUTSIDE: outside & ~terminated}
        state = EnvState(inner, obs, age, state.scheduled)
        outcome = Outcome(
            obs, reward, terminated, truncated, info=info or None, agents=outcome.agents
        )
        if self.spaces.costs:
            costs = jnp.stack([info.get(key, jnp.float32(0)) for key in self.spaces.costs])
            outcome = outcome._replace(costs=jnp.where(jnp.isnan(costs), 0, costs))
        if key_of_time := self.spaces.duration:
            if key_of_time not in info:
                raise bad_duration(key_of_time, None)
            # A NaN is reported as the env's fault.
            duration = jnp.where(info[key_of_time] >= 0, info[key_of_time], jnp.nan)
            outcome = outcome._replace(duration=jnp.where(terminated, 1.0, duration))
        return state, outcome

    def info_keys(self) -> list[str]:
        outcome = cached_shapes(JaxVectorEnv.reset_and_step, self, np.uint32(0))[-1]
        return [key for key in outcome.info or () if key != OUTSIDE]

    def reset_and_step(self, seed: Array) -> tuple[EnvState, EnvState, Outcome]:
        """A function that calls all of the env's code. It is for tracing, and is never run."""
        key = jax.random.key(seed, impl="threefry2x32")
        state = self.reset_one(key)
        # A constant action would let the env's code take a shortcut that training does not.
        action = jnp.asarray(self.spaces.blank_action()) + (seed > 0)
        return state, *self.step_one(state, action, key)

    def check(self) -> None:
        """Refuse an env whose shapes differ from its declaration, without running it."""
        with user_code("The env"):
            *states, _ = cached_shapes(JaxVectorEnv.reset_and_step, self, np.uint32(0))
        first, second = (trees.each(lambda x: f"{x.dtype}{list(x.shape)}", s.inner) for s in states)
        # Flat, since a state's own `==` may fail on a static array, as MuJoCo's does.
        if jax.tree.flatten(first) != jax.tree.flatten(second):
            raise UsageError(
                f"The env's state is {first} after a reset, but {second} after a step."
            )

    def _with_fields(self, fields: Metrics | None) -> JaxEnv:
        env: Any = self.env
        one: JaxEnv = joined(dataclasses.replace(env, **fields) if fields else env, self.spaces)
        return one

    def _is_outside(self, observation: PyTree) -> Array | None:
        """Whether encoding would change a value. None if it cannot."""
        observation = self.spaces.padded(observation, jnp)
        found = (
            leaf.outside(jnp.asarray(leaf.pick(observation)).reshape(leaf.space.shape), jnp)
            for leaf in self.spaces.leaves
        )
        flags = [each.any() for each in found if each is not None]
        return jnp.stack(flags).any() if flags else None

    def _obs(self, env: JaxEnv, inner: PyTree, observation: PyTree) -> Obs:
        padded = self.spaces.padded(observation, jnp)

        def array_for(leaf: Leaf) -> Array:
            array = jnp.asarray(leaf.pick(padded))
            leaf.check_form(array.shape, array.dtype)
            return jnp.asarray(leaf.space.encode(array.reshape(leaf.space.shape), jnp))

        value = self.spaces.build(array_for)
        player = to_play(env, inner) if self.spaces.players else None
        if not self.spaces.masked:
            return Obs(value, player=player)
        if isinstance(self.spaces.action, Joint):
            mask = env.joint_action_mask(inner)  # type: ignore[attr-defined]
        elif (mask := self.spaces.mask_within(observation)) is None:
            if not hasattr(env, "action_mask"):
                raise UsageError("The env's spaces are masked, but it has no action_mask(state).")
            mask = env.action_mask(inner)
        mask = self.spaces.legal_in(value, self.spaces.encode_mask(mask, jnp))
        if self.spaces.agents:
            mask = Team.of(self.spaces).with_choices_for_absent(mask, observation[ALIVE])
        return Obs(value, mask, player=player)


def to_play(game: JaxEnv, state: PyTree) -> Array:
    if not hasattr(game, "to_play"):
        raise UsageError("The env's spaces have players, but it has no to_play(state).")
    return jnp.asarray(game.to_play(state), jnp.int32).reshape(())


def _by_player(outcome: Outcome, players: int) -> Outcome:
    rewards, nobody = jnp.asarray(outcome.reward, jnp.float32), jnp.zeros(players, bool)
    if rewards.shape != (players,):
        raise UsageError(f"A game of {players} players needs a reward for each, at every move.")
    info = (outcome.info or {}) | {f"{PLAYER_RETURN}{n}": each for n, each in enumerate(rewards)}
    agents = AgentOutcomes(rewards, nobody, nobody)
    return outcome._replace(reward=rewards.mean(), info=info, agents=agents)


def _numbers(info: Metrics) -> Metrics:
    return {
        str(key): jnp.asarray(value, jnp.float32).reshape(())
        for key, value in info.items()
        if isinstance(value, int | float | np.number | np.bool_ | np.ndarray | Array)
        and np.size(value) == 1
        and not (isinstance(value, Array) and trees.is_key(value))
    }
