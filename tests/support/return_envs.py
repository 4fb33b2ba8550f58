"""JAX envs with returns of any size, and with long episodes."""

import jax.numpy as jnp

import rlrun
from rlrun import Choices, Outcome, Spaces


@rlrun.component
class ThreeSteps:
    """Each of three steps pays `base`, and `bonus` more for action 1."""

    base: float = 0.0
    bonus: float = 1.0
    max_episode_steps = None
    spaces = Spaces(Choices.of(3), Choices.of(2))

    def reset(self, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, state, action, key):
        reward = self.base + self.bonus * jnp.squeeze(action)
        return state + 1, Outcome((state + 1) % 3, reward, state == 2, False)


@rlrun.component
class FirstActionCounts:
    """Of the first actions, 0 pays `early` at once, and 1 pays `late` at the last step."""

    early: float = 0.0
    late: float = 0.0
    length: int = 1500
    max_episode_steps = None
    spaces = Spaces(Choices.of(2), Choices.of(2))

    def reset(self, key):
        return (jnp.int32(0), jnp.int32(0)), jnp.int32(0)

    def step(self, state, action, key):
        time, first = state
        first = jnp.where(time == 0, jnp.squeeze(action), first)
        is_last = time == self.length - 1
        reward = self.early * (time == 0) * (1 - first) + self.late * is_last * first
        return (time + 1, first), Outcome(jnp.int32(1), reward, is_last, False)
