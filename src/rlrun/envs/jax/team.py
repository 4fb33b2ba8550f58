"""A JAX env of several agents as one env, whose Dict spaces join those of its agents."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from rlrun.core.errors import UsageError
from rlrun.core.info import AGENT_RETURN
from rlrun.core.types import AgentOutcomes, Key, Outcome, PyTree
from rlrun.protocols import JaxEnv
from rlrun.spaces.leaves import AGENTS, ALIVE, STATE
from rlrun.spaces.signature import Spaces
from rlrun.spaces.team import Team


def joined(env: JaxEnv, spaces: Spaces) -> Any:
    """`spaces` is passed in, since an env may compute its own in ways that cannot be traced."""
    return JointEnv(env, spaces) if spaces.agents else env


class JointEnv:
    """Its reward is the mean over the agents, and it terminates when all of them have."""

    def __init__(self, env: JaxEnv, spaces: Spaces) -> None:
        self.env, self.team = env, Team.of(spaces)

    def reset(self, key: Key) -> tuple[PyTree, PyTree]:
        state, observations = self.env.reset(key)
        return state, self._observation(state, observations, self._by_agent(False, bool))

    def step(self, state: PyTree, actions: PyTree, key: Key) -> tuple[PyTree, Outcome]:
        state, outcome = self.env.step(state, actions, key)
        if isinstance(outcome.truncated, Mapping):
            raise UsageError("A JAX env truncates all its agents at once, with one flag.")
        rewards = self._by_agent(outcome.reward, jnp.float32)
        terminated = self._by_agent(outcome.terminated, bool)
        # One flag for all ends the episode, and is no agent's leaving.
        left = terminated & isinstance(outcome.terminated, Mapping)
        returns = {f"{AGENT_RETURN}{name}": rewards[n] for n, name in enumerate(self.team.names)}
        return state, Outcome(
            self._observation(state, outcome.next_obs, left),
            rewards.mean(),
            terminated.all(),
            outcome.truncated,
            info=(outcome.info or {}) | returns,
            agents=AgentOutcomes(rewards, left, jnp.zeros_like(left)),
        )

    def action_mask(self, state: PyTree) -> PyTree:
        if not hasattr(self.env, "action_mask"):
            raise UsageError("The env's spaces are masked, but it has no action_mask(state).")
        return dict.fromkeys(self.team.names) | self.env.action_mask(state)

    def _observation(self, state: PyTree, observations: PyTree, left: Array) -> PyTree:
        alive = self._by_agent(self.env.alive(state), bool) if hasattr(self.env, "alive") else True
        observation = {AGENTS: {name: observations[name] for name in self.team.names}}
        if STATE in self.team.central:
            if not hasattr(self.env, "global_state"):
                raise UsageError(
                    "The env's spaces have a state, but it has no global_state(state)."
                )
            observation[STATE] = self.env.global_state(state)
        return observation | {ALIVE: alive & ~left}

    def _by_agent(self, values: Any, dtype: Any) -> Array:
        """From a dict by name, or from one value for all."""
        given = values if isinstance(values, Mapping) else dict.fromkeys(self.team.names, values)
        return jnp.stack([jnp.asarray(given[name], dtype).reshape(()) for name in self.team.names])
