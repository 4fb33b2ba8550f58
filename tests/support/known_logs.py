"""Small tasks in NumPy, each with a logging policy and a policy whose return is to be estimated.

A policy takes a batch of observations and a generator, and gives actions in the agent's form.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlrun import Box, Choices, Continuous, Spaces
from rlrun.core.types import Obs, Transition
from rlrun.inference import from_logs


class Task(NamedTuple):
    spaces: Spaces
    limit: int
    reset: Callable
    step: Callable
    logger: Callable
    policy: Callable

    def play(self, policy, episodes, seed):
        """Whole episodes, end to end."""
        random, rows = np.random.default_rng(seed), []
        obs, runs = self.reset(episodes, random), np.ones(episodes, bool)
        for time in range(self.limit):
            action = policy(obs, random).reshape(episodes, -1)
            after, reward, ends = self.step(obs, action[:, 0], random)
            ends = np.broadcast_to(ends, episodes)
            rows.append((runs, obs, action, after, reward, ends, ~ends & (time + 1 == self.limit)))
            obs, runs = after, runs & ~ends
        runs, *columns = (np.stack(column, axis=1) for column in zip(*rows, strict=True))
        obs, action, after, *outcome = (column[runs] for column in columns)
        return Transition(Obs(obs), action, None, Obs(after), *outcome)

    def truth(self, episodes=200_000):
        return self.play(self.policy, episodes, 12345).reward.sum() / episodes

    def estimate(self, episodes, seed, horizon=None):
        random = np.random.default_rng(seed)

        def act(obs):
            return self.policy(obs.value, random).reshape(obs.count, -1)

        logs = self.play(self.logger, episodes, [1, seed])
        return from_logs.of_steps(act, self.spaces, logs, horizon)


def either(count):
    return lambda obs, random: random.integers(count, size=len(obs))


def mostly(policy, count, share=0.3):
    def explore(obs, random):
        explores = random.random(len(obs)) < share
        return np.where(explores, either(count)(obs, random), policy(obs, random))

    return explore


def _wear(obs, repairs, random):
    """A machine wears and earns less, until it is repaired. Worn out, it may break for good."""
    wear = obs[:, 0]
    reward = 5 - wear - 4 * repairs + random.normal(size=len(obs))
    breaks = (wear == 4) & (repairs == 0) & (random.random(len(obs)) < 0.3)
    after = np.where(repairs, 0, np.minimum(wear + (random.random(len(obs)) < 0.5), 4))
    return after[:, None], reward, breaks


MACHINE = Task(
    Spaces(Choices.of(5), Choices.of(2)),
    20,
    lambda count, random: random.integers(3, size=(count, 1)),
    _wear,
    lambda obs, random: (random.random(len(obs)) < 0.15).astype(int),
    lambda obs, random: (obs[:, 0] >= 2).astype(int),
)


def _offer(obs, accepts, random):
    reward = accepts * (np.sin(5 * obs[:, 0]) + obs[:, 1] - 0.5) + 0.3 * random.normal(
        size=len(obs)
    )
    return random.random(obs.shape), reward, False


def offers(columns):
    return Task(
        Spaces(Box((columns,)), Choices.of(2)),
        10,
        lambda count, random: random.random((count, columns)),
        _offer,
        mostly(lambda obs, random: obs[:, 0] > 0.5, 2),
        lambda obs, random: (obs[:, 0] < 0.55).astype(int),
    )


def _steer(obs, push, random):
    speed = 0.8 * obs[:, 1] + 0.5 * push + 0.1 * random.normal(size=len(obs))
    after = np.stack([0.95 * obs[:, 0] + 0.3 * speed, speed], axis=1)
    return after, -np.abs(obs[:, 0]) - 0.1 * push**2, False


STEERING = Task(
    Spaces(Box((2,)), Continuous((-1.0,), (1.0,), (1,))),
    25,
    lambda count, random: random.normal(size=(count, 2)) * [1, 0.2],
    _steer,
    lambda obs, random: random.uniform(-1, 1, len(obs)),
    lambda obs, random: np.clip(-obs[:, 0] - obs[:, 1], -1, 1),
)


def _stock(obs, orders, random):
    stock = np.minimum(obs[:, 0] + 4 * orders, 20)
    sold = np.minimum(stock, random.gamma(4, 1, len(obs)))
    return (stock - sold)[:, None], 3 * sold - 4 * orders - 0.2 * stock - (orders > 0), False


STOCK = Task(
    Spaces(Box((1,)), Choices.of(3)),
    30,
    lambda count, random: random.uniform(0, 10, (count, 1)),
    _stock,
    either(3),
    lambda obs, random: (obs[:, 0] < 2).astype(int) + (obs[:, 0] < 5),
)
