"""Problems with a budget, whose best return within it is known."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import rlrun
from rlrun import Box, Choices, Continuous, Outcome, Spaces

STEPS = 40


class Offers:
    """A new draw of uniform numbers at each step, which no action changes."""

    max_episode_steps = STEPS

    def reset(self, key):
        draws = jax.random.uniform(key, self.spaces.obs.shape)
        return draws, draws

    def step(self, draws, action, key):
        reward, info = self.pays(draws, action)
        draws, obs = self.reset(key)
        return draws, Outcome(obs, reward, False, False, info=info)


@rlrun.component
class Orders(Offers):
    """An order is worth up to 200 and takes 3 hours. With 30 hours, take the best quarter."""

    @property
    def spaces(self):
        return Spaces(Box((2,)), Choices.of(2))

    def pays(self, draws, accepts):
        return 200 * draws[0] * accepts, {"hours": 3.0 * accepts}


@rlrun.component
class Turbine(Offers):
    """Power earns the price and wears as its square. The best is in proportion to the price."""

    @property
    def spaces(self):
        return Spaces(Box((1,)), Continuous((0.0,), (1.0,), (1,)))

    def pays(self, draws, power):
        return draws[0] * power[0], {"wear": 1e-3 * power[0] ** 2}


@rlrun.component
class Adverts(Offers):
    """Two channels with a budget each, and a value for each at every step."""

    @property
    def spaces(self):
        return Spaces(Box((2,)), Choices.of((2, 2)))

    def pays(self, draws, buys):
        reward = draws[0] * buys[0] + 5 * draws[1] * buys[1]
        return reward, {"money": 1000.0 * buys[0], "complaints": 0.1 * jnp.float32(buys[1])}


@rlrun.component
class Battery:
    """Buy low and sell high, with room for four units. Each trade wears it."""

    max_episode_steps = None

    @property
    def spaces(self):
        return Spaces(Box((3,)), Choices.of(3))

    def reset(self, key):
        state = jnp.array([0, STEPS, jax.random.uniform(key, minval=20, maxval=80)])
        return state, state

    def step(self, state, action, key):
        charge, steps_left, price = state
        bought = jnp.clip(charge + action - 1, 0, 4) - charge
        state = jnp.array([charge + bought, steps_left - 1, self.reset(key)[0][2]])
        info = {"wear": jnp.abs(bought)}
        return state, Outcome(state, -bought * price, steps_left == 1, False, info=info)

    @staticmethod
    def best(wear):
        """The least of the Lagrangian's maxima, each by dynamic programming."""
        prices, multipliers = np.linspace(20, 80, 601), np.linspace(0, 30, 301)[:, None]
        values = np.zeros((5, len(multipliers), 1))
        for _ in range(STEPS):
            options = [
                [
                    values[after] + (charge - after) * prices - abs(charge - after) * multipliers
                    for after in range(max(charge - 1, 0), min(charge + 2, 5))
                ]
                for charge in range(5)
            ]
            values = np.array([np.max(each, 0).mean(-1, keepdims=True) for each in options])
        return float(np.min(values[0] + multipliers * wear))


class Problem(NamedTuple):
    env: type
    limits: dict[str, float]
    best: float
    algos: tuple[str, ...]


def top(share):
    """The sum over an episode of the draws within this top share."""
    return STEPS * share * (1 - share / 2)


PROBLEMS = {
    "orders": Problem(Orders, {"hours": 30}, 200 * top(0.25), ("ppo", "dqn")),
    # With power = 0.6 × price, and a mean of 1/3 for the square of the price.
    "turbine": Problem(Turbine, {"wear": STEPS * 1e-3 * 0.36 / 3}, STEPS * 0.6 / 3, ("ppo", "sac")),
    "adverts": Problem(
        Adverts, {"money": 8000, "complaints": 2}, top(0.2) + 5 * top(0.5), ("ppo", "dqn")
    ),
    "battery": Problem(Battery, {"wear": 12}, Battery.best(12), ("ppo", "dqn")),
}
