"""Ordinary problems in real units, as Gymnasium envs. Each has a reference policy, `rule`."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete


class Problem(gym.Env):
    """The observation is the state. A subclass writes `start` and `transition`."""

    size: int
    horizon: int
    terminates = False
    """Whether the horizon is reported as a termination, and not as a time limit."""

    def __init__(self):
        self.observation_space = Box(-np.inf, np.inf, (self.size,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.state = 0, np.array(self.start())
        return self.state.astype(np.float32), {}

    def step(self, action):
        state, reward = self.transition(self.state, action)
        self.time, self.state = self.time + 1, np.array(state)
        over = self.time == self.horizon
        ends = (over, False) if self.terminates else (False, over)
        return self.state.astype(np.float32), float(reward), *ends, {}


class Inventory(Problem):
    """Four products are ordered in lots of 40, which arrive the next day. Shelves hold 500."""

    size, horizon, action_space = 4, 50, MultiDiscrete([6] * 4)
    DEMAND, PRICE, COST = np.array([[40, 60, 90, 120], [22, 14, 10, 8], [12, 8, 6, 5]], float)

    def start(self):
        return np.round(self.np_random.uniform(50, 300, 4))

    def action_masks(self):
        return (self.state[:, None] + 40 * np.arange(6) <= 500).ravel()

    def transition(self, stock, lots):
        demand = np.maximum(np.round(self.DEMAND * self.np_random.normal(1, 0.25, 4)), 0)
        sold, ordered = np.minimum(stock, demand), np.minimum(40 * lots, 500 - stock)
        left = stock - sold
        profit = self.PRICE * sold - self.COST * ordered - 0.6 * left - 2 * (demand - sold)
        return left + ordered, profit.sum()

    @staticmethod
    def rule(stock):
        demand = Inventory.DEMAND
        wanted = 1.5 * demand - np.maximum(stock - demand, 0)
        return np.clip(np.round(wanted / 40), 0, 5).astype(int)


class Battery(Problem):
    """A battery of 2,000 kWh trades at up to 500 kW for three days. Prices are per MWh."""

    size, horizon, action_space = 3, 72, Box(-500, 500, (1,))

    def price(self, hour):
        return 110 - 55 * np.cos(2 * np.pi * (hour - 4) / 24) + self.np_random.normal(0, 12)

    def start(self):
        return self.np_random.uniform(0, 2000), self.price(0), 0.0

    def transition(self, state, power):
        charge, price, hour = state
        bought = np.clip(power[0], -charge, 2000 - charge)
        cost = (price * bought + 8 * np.abs(bought)) / 1000
        return (charge + bought, self.price(hour + 1), (hour + 1) % 24), -cost

    @staticmethod
    def rule(obs):
        return np.array([500.0 * (obs[1] < 70) - 500.0 * (obs[1] > 150)])


class CallCentre(Problem):
    """Up to seven teams answer 30 calls a quarter hour each, and callers who wait cost money."""

    size, horizon, action_space = 2, 96, Discrete(8)

    def start(self):
        return self.np_random.uniform(0, 100), self.np_random.uniform(40, 140)

    def transition(self, state, teams):
        queue, rate = state
        arrivals = np.maximum(rate + np.sqrt(rate) * self.np_random.normal(), 0)
        queue = np.clip(queue + arrivals - 30 * teams, 0, 600)
        rate = np.clip(90 + 0.95 * (rate - 90) + self.np_random.normal(0, 12), 10, 190)
        return (queue, rate), -(150 * teams + 4 * queue)

    @staticmethod
    def rule(obs):
        return np.clip(np.round((obs[0] + obs[1]) / 30), 0, 7).astype(int)


class Pricing(Problem):
    """One price up to 500, for a market of known size and willingness to pay. A unit costs 20."""

    size, horizon, terminates, action_space = 2, 1, True, Box(0, 500, (1,))

    def start(self):
        return self.np_random.uniform(800, 1200), self.np_random.uniform(30, 70)

    def transition(self, state, price):
        market, willingness = state
        sales = market * np.exp(-price[0] / willingness) * self.np_random.normal(1, 0.1)
        return state, (price[0] - 20) * sales

    @staticmethod
    def rule(obs):
        return np.array([20 + obs[1]])  # The exact optimum.


class Seats(Problem):
    """An airline sells 180 seats over 30 days, at one of ten fares. Later buyers pay more."""

    size, horizon, terminates, action_space = 2, 30, True, Discrete(10)

    def start(self):
        return 180.0, 30.0

    def transition(self, state, level):
        (seats, days), fare = state, 60 + 60 * level
        buyers = 40 * np.exp(-fare / (220 - 4 * days)) * self.np_random.normal(1, 0.25)
        sold = np.clip(np.round(buyers), 0, seats)
        return (seats - sold, days - 1), fare * sold

    @staticmethod
    def rule(obs):
        """The fares that would just sell out, were demand certain."""
        seats, days = obs
        coming = np.arange(1, 31)
        worth, margin = 220 - 4 * coming, np.arange(0, 600, 5)[:, None]
        sales = (40 * np.exp(-1 - margin / worth) * (coming <= days)).sum(axis=1)
        fare = 220 - 4 * days + 5 * np.argmin(np.abs(sales - seats))
        return np.clip(np.round(fare / 60) - 1, 0, 9).astype(int)


class Heating(Problem):
    """A hall is kept at 294 K with up to 80 kW, for two days. Energy and discomfort both cost."""

    size, horizon, action_space = 2, 96, Box(0, 80_000, (1,))

    def start(self):
        return self.np_random.uniform(288, 296), self.np_random.uniform(268, 285)

    def transition(self, state, watts):
        inside, outside = state
        inside += (watts[0] - 1200 * (inside - outside)) / 20_000 + self.np_random.normal(0, 0.1)
        outside += 0.02 * (277 - outside) + self.np_random.normal(0, 0.6)
        return (inside, outside), -(watts[0] / 10_000 + 2 * np.abs(inside - 294))

    @staticmethod
    def rule(obs):
        inside, outside = obs
        return np.array([np.clip(20_000 * (294 - inside) + 1200 * (inside - outside), 0, 80_000)])


class Maintenance(Problem):
    """Each week a press runs, is serviced or is overhauled. Wear slows it, and can break it."""

    size, horizon, terminates, action_space = 2, 104, True, Discrete(3)

    def start(self):
        return self.np_random.uniform(0, 2000), self.np_random.uniform(100, 168)

    def transition(self, state, choice):
        hours, load = state
        hours = hours * np.array([1, 0.6, 0])[choice] + load
        broken = self.np_random.uniform() < (hours / 6000) ** 3
        costs = np.array([0, 9000, 22_000])[choice] + 60_000 * broken
        income = 150 * load * (1 - hours / 8000)
        return (hours * (1 - broken), self.np_random.uniform(100, 168)), income - costs

    @staticmethod
    def rule(obs):
        return 2 * (obs[0] > 1300)


class Dispatch(Problem):
    """Three plants meet a load. Each runs at one of five levels, and moves by one an hour."""

    size, horizon, action_space = 5, 48, MultiDiscrete([5] * 3)
    STEP_MW, COST = np.array([[100, 60, 30], [30, 55, 90]], float)

    def start(self):
        load = self.np_random.uniform(250, 600)
        return 200.0, 120.0, 60.0, load, self.np_random.uniform(0.8, 1.2)

    def action_masks(self):
        return (np.abs(np.arange(5) - (self.state[:3] / self.STEP_MW)[:, None]) < 1.5).ravel()

    def transition(self, state, levels):
        before, load, fuel = state[:3], state[3], state[4]
        power = np.clip(levels * self.STEP_MW, before - self.STEP_MW, before + self.STEP_MW)
        cost = fuel * (self.COST * power).sum() + 300 * np.maximum(load - power.sum(), 0)
        load = np.clip(430 + 0.95 * (load - 430) + self.np_random.normal(0, 35), 150, 700)
        return (*power, load, fuel), -cost

    @staticmethod
    def rule(obs):
        """The cheapest legal levels for this hour."""
        step, levels = Dispatch.STEP_MW, np.indices((5, 5, 5)).reshape(3, -1).T
        power = levels * step
        cost = obs[4] * power @ Dispatch.COST + 300 * np.maximum(obs[3] - power.sum(axis=1), 0)
        legal = (np.abs(power - obs[:3]) < 1.5 * step).all(axis=1)
        return levels[np.argmin(np.where(legal, cost, np.inf))]
