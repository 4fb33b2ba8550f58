"""JAX envs whose true values are known. `env.manager=base` puts any of them on the hosted loop."""

import jax
import jax.numpy as jnp

import rlrun
from rlrun import Box, Choices, Continuous, Outcome, Spaces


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
class Cue:
    """Shows one of three cues at each of three steps. The best return is 3.

    `discrete`: name the cue, with choices that start at -1.
    `masked`: in two dimensions. The first has a fourth choice that is masked and pays NaN.
    `continuous`: come close to a point of a lopsided box.
    """

    kind: str = "discrete"
    max_episode_steps = None

    @property
    def spaces(self):
        actions = {
            "discrete": Choices((3,), (-1,), ()),
            "masked": Choices.of((4, 2)),
            "continuous": Continuous((0.0, -3.0), (1.0, 5.0), (2,)),
        }
        return Spaces(Choices.of(3), actions[self.kind], masked=self.kind == "masked")

    def reset(self, key):
        cue = jax.random.randint(key, (), 0, 3)
        return (cue, 0), cue

    def action_mask(self, state):
        return jnp.arange(4) != (state[0] + 1) % 4, jnp.ones(2, bool)

    def step(self, state, action, key):
        cue, time = state
        if self.kind == "discrete":
            reward = 1.0 * (action == cue - 1)
        elif self.kind == "masked":
            right = (action == jnp.array([cue, cue % 2])).mean()
            reward = jnp.where(action[0] == (cue + 1) % 4, jnp.nan, right)
        else:
            # Well inside the box: a Gaussian's mean that drifts past a bound gets no gradient.
            point = jnp.array([[0.3, 2.6], [0.7, -0.6], [0.5, 1.0]])[cue]
            reward = 1 - 4 * (((action - point) / jnp.array([1, 8])) ** 2).sum()
        (cue, _), obs = self.reset(key)
        return (cue, time + 1), Outcome(obs, reward, time == 2, False)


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
