"""JAX envs whose true values are known. `env.manager=base` steps any of them from Python."""

import jax
import jax.numpy as jnp
import numpy as np

import rlrun
from rlrun import Box, Choices, Continuous, Outcome, Spaces
from rlrun.tasks.cue import Cue


@rlrun.component
class Count3:
    """Shows 10, 11, 12, 13, pays 1 a step and ends after three steps."""

    terminates: bool = False
    max_episode_steps: int | None = 3
    spaces = Spaces(Box((1,)), Choices.of(2))

    def reset(self, key):
        return jnp.array([10.0]), jnp.array([10.0])

    def step(self, state, action, key):
        return state + 1, Outcome(state + 1, 1.0, self.terminates & (state[0] == 12), False)


@rlrun.component
class Constant:
    """Pays 1 a step. With γ = 0.5 a step is worth 1 if it terminates, and otherwise 2."""

    terminates: float = 0.0
    continuous: bool = False
    max_episode_steps = 2

    @property
    def spaces(self):
        action = Continuous((-1.0,), (1.0,), (1,)) if self.continuous else Choices.of(2)
        return Spaces(Choices.of(1), action)

    def reset(self, key):
        return 0, 0

    def step(self, state, action, key):
        return state, Outcome(0, 1.0, self.terminates > 0, False)


@rlrun.component
class Unpaid(Cue):
    def step(self, state, action, key):
        state, outcome = super().step(state, action, key)
        return state, outcome._replace(reward=0.0)


@rlrun.component
class Spoiled:
    """Never ends. From step `at` of its episode on, one thing that it returns is wrong."""

    what: str
    at: float = 50.0
    max_episode_steps = None
    spaces = Spaces(Box((1,)), Choices.of((2, 2)), masked=True)

    def reset(self, key):
        return 0, jnp.zeros(1)

    def action_mask(self, state):
        return jnp.array([1, 1, 0, 0]) | ((self.what != "mask") | (state < self.at))

    def step(self, state, action, key):
        bad = state + 1 >= self.at
        obs = jnp.where(bad & (self.what == "observation"), jnp.nan, jnp.zeros(1))
        return state + 1, Outcome(
            obs, jnp.where(bad & (self.what == "reward"), jnp.inf, 1), False, False
        )


@rlrun.component
class Lottery:
    """Lasts 1 step or 9, with equal chance, and pays 1 a step. It keeps a key in its state."""

    max_episode_steps = None
    spaces = Spaces(Box((1,)), Choices.of(2))

    def reset(self, key):
        return (jnp.where(jax.random.bernoulli(key), 1, 9), key), jnp.zeros(1)

    def step(self, state, action, key):
        return (state[0] - 1, key), Outcome(jnp.zeros(1), 1.0, state[0] == 1, False)


@rlrun.component
class WrongShape(Count3):
    spaces = Spaces(Box((3,)), Choices.of(2))


PRICES = np.ones(5000, np.float32)


@rlrun.component
class Priced(Count3):
    """Pays one entry of a large table."""

    def step(self, state, action, key):
        state, outcome = super().step(state, action, key)
        return state, outcome._replace(reward=jnp.asarray(PRICES)[2500 + action * 0])


@rlrun.component
class Chatty(Count3):
    def step(self, state, action, key):
        jax.debug.print("at {}", state)
        return super().step(state, action, key)


@rlrun.component
class Overflowing:
    """Declares bytes, and shows 100, 200 and 300."""

    max_episode_steps = None
    spaces = Spaces(Box((1,), "uint8"), Choices.of(2))

    def reset(self, key):
        return jnp.int32([0]), jnp.int32([0])

    def step(self, state, action, key):
        return state + 100, Outcome(state + 100, 0.0, False, False)
