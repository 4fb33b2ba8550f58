"""What hindsight replay needs of a goal env: where its goals are, and what they pay."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rlrun.core.component import component
from rlrun.core.errors import UsageError
from rlrun.core.fields import TRACED
from rlrun.core.types import PyTree
from rlrun.envs.python.factory import Env, layers_of
from rlrun.protocols import JaxEnv
from rlrun.spaces.kinds import Box
from rlrun.spaces.leaves import Leaf
from rlrun.spaces.signature import ACHIEVED_GOAL, DESIRED_GOAL, Spaces

REWARD, TERMINATED = "compute_reward", "compute_terminated"

Info = dict[str, Any]


class GoalEnv:
    """Its methods take batches, in the agent's form."""

    spaces: Spaces
    info: Info
    """What the env's methods get at every step, as the steps' own are not stored."""
    refusal: str | None
    """Why a new run must not start. A stored one still resumes."""

    @property
    def computes_termination(self) -> bool:
        raise NotImplementedError

    def achieved(self, value: PyTree) -> Any:
        return value[self._leaf(ACHIEVED_GOAL).name]

    def desired(self, value: PyTree) -> Any:
        return value[self._leaf(DESIRED_GOAL).name]

    def with_desired(self, value: PyTree, goal: Array) -> PyTree:
        return value | {self._leaf(DESIRED_GOAL).name: goal}

    def compute(self, achieved: Array, rewarded: list[Array], ending: list[Array]) -> list[Array]:
        """The rewards under each batch of goals in `rewarded`, then the ends under `ending`."""
        raise NotImplementedError

    def method(self, name: str) -> Callable[[Any, Any, Any], Any]:
        """The env's `compute_reward` or `compute_terminated`, for goals in the env's form."""
        raise NotImplementedError

    def check(self) -> None:
        achieved, desired = (self._leaf(key).space for key in (ACHIEVED_GOAL, DESIRED_GOAL))
        if (achieved.shape, achieved.blank().dtype) != (desired.shape, desired.blank().dtype):
            raise UsageError(f"buffer=her needs goals of one form, not {achieved} and {desired}.")

    def as_env_gave(self, goals: Any, xp: Any) -> Any:
        space = self._leaf(ACHIEVED_GOAL).space
        if not isinstance(space, Box):
            return space.decode(goals, xp)
        return goals.astype(space.dtype if xp is np else jax.dtypes.canonicalize_dtype(space.dtype))

    def _leaf(self, key: str) -> Leaf:
        for leaf in self.spaces.leaves:
            if leaf.path == (key,):
                return leaf
        raise UsageError(
            f"buffer=her needs a Dict observation with the arrays {ACHIEVED_GOAL} and "
            f"{DESIRED_GOAL}, and the env's is {self.spaces.obs}."
        )


@component
class JaxGoalEnv(GoalEnv):
    env: JaxEnv
    spaces: Spaces
    _: dataclasses.KW_ONLY
    info: Annotated[Info, TRACED] = dataclasses.field(default_factory=dict)
    refusal: str | None = None

    @property
    def computes_termination(self) -> bool:
        return hasattr(self.env, "compute_terminated")

    def compute(self, achieved: Array, rewarded: list[Array], ending: list[Array]) -> list[Array]:
        def ask(name: str, dtype: type, goals: Array) -> Array:
            def one(achieved: Array, goal: Array) -> Array:
                return jnp.asarray(self.method(name)(achieved, goal, self.info), dtype).reshape(())

            return jax.vmap(one)(self.as_env_gave(achieved, jnp), self.as_env_gave(goals, jnp))

        rewards = [ask(REWARD, np.float32, goals) for goals in rewarded]
        return rewards + [ask(TERMINATED, bool, goals) for goals in ending]

    def method(self, name: str) -> Any:
        return getattr(self.env, name)


@component
class GoalsInRows(JaxGoalEnv):
    """For an observation that is one Box, two of whose rows are the goals."""

    rows: tuple[int, int]

    def achieved(self, value: PyTree) -> Any:
        return value[:, self.rows[0]]

    def desired(self, value: PyTree) -> Any:
        return value[:, self.rows[1]]

    def with_desired(self, value: PyTree, goal: Array) -> PyTree:
        return value.at[:, self.rows[1]].set(goal)

    def _leaf(self, key: str) -> Leaf:
        return self.spaces.leaves[0]


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class PythonGoalEnv(GoalEnv):
    """The compiled program calls back to a copy of the env, which is closed and never stepped."""

    env: Env
    spaces: Spaces
    info: Info = dataclasses.field(default_factory=dict)
    refusal: str | None = None
    takes_batches: dict[str, bool] = dataclasses.field(default_factory=dict)
    """For each of the two methods that the env has."""

    runs_other_code = True  # So its traces are not cached.

    @property
    def computes_termination(self) -> bool:
        return TERMINATED in self.takes_batches

    def compute(self, achieved: Array, rewarded: list[Array], ending: list[Array]) -> list[Array]:
        asked = [(REWARD, np.float32)] * len(rewarded) + [(TERMINATED, bool)] * len(ending)

        def on_host(*arrays: Any) -> list[Any]:
            achieved, *goals = (self.as_env_gave(np.asarray(each), np) for each in arrays)
            answers: list[Any] = []
            for index, (name, dtype) in enumerate(asked):
                answer, new = np.zeros(len(achieved), dtype), np.ones(len(achieved), bool)
                if index and asked[index - 1][0] == name:  # Many goals are as in the batch before.
                    answer = answers[-1].copy()
                    new = (goals[index] != goals[index - 1]).reshape(len(new), -1).any(axis=1)
                if new.any():
                    at_once = self.takes_batches[name]
                    answer[new] = self.call(name, achieved[new], goals[index][new], at_once)
                answers.append(answer)
            return answers

        shapes = [jax.ShapeDtypeStruct((len(achieved),), dtype) for _, dtype in asked]
        results: list[Array] = jax.pure_callback(on_host, shapes, achieved, *rewarded, *ending)
        return results

    def call(self, name: str, achieved: Any, goals: Any, at_once: bool) -> Any:
        method = self.method(name)
        if at_once:
            return np.asarray(method(achieved, goals, np.full(len(goals), self.info)))
        pairs = zip(achieved, goals, strict=True)
        return np.array([method(*pair, self.info) for pair in pairs]).ravel()

    def method(self, name: str) -> Any:
        """A reward goes through the reward wrappers that lie outside it, as a step's does."""
        layers = layers_of(self.env)
        owner = next(depth for depth, layer in enumerate(layers) if hasattr(layer, name))
        method = getattr(layers[owner], name)
        wrappers = [layer for layer in layers[:owner] if isinstance(layer, gym.RewardWrapper)]
        if name != REWARD or not wrappers:
            return method

        def wrapped(*arguments: Any) -> Any:
            reward = method(*arguments)
            for wrapper in reversed(wrappers):
                reward = wrapper.reward(reward)
            return reward

        return wrapped
