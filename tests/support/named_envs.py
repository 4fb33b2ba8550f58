"""An env whose `info` has names that differ only in their signs."""

from support.info_envs import Coin

COSTS = {"cost ($)": 1.0, "cost (€)": 2.0, "cost ___": 3.0}


class Costs(Coin):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, dict(COSTS)
