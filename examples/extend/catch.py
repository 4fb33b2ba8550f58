"""A JAX env: catch a falling ball."""

import jax
import jax.numpy as jnp

import rlrun


@rlrun.component
class Catch:
    """The state is the observation: the ball's row and column, and the paddle's column."""

    size: int = 5
    miss_reward: float = -1.0
    max_episode_steps = None

    @property
    def spaces(self):
        return rlrun.Spaces(rlrun.Choices.of((self.size,) * 3), rlrun.Choices.of(3))

    def reset(self, key):
        state = jnp.array([0, jax.random.randint(key, (), 0, self.size), self.size // 2])
        return state, state

    def step(self, state, action, key):
        row, column, paddle = state
        paddle = jnp.clip(paddle + action - 1, 0, self.size - 1)
        state, landed = jnp.array([row + 1, column, paddle]), row + 2 == self.size
        reward = landed * jnp.where(paddle == column, 1.0, self.miss_reward)
        return state, rlrun.Outcome(state, reward, terminated=landed, truncated=False)
