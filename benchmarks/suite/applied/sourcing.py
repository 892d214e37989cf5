"""Buying a raw material: choose a supplier and an amount each week."""

import gymnasium as gym
import numpy as np

LARGEST_ORDER, STORE, WEEKS = 200.0, 400.0, 52  # in tonnes
SALE_PRICE, HOLDING_COST = 900.0, 25.0


class Sourcing(gym.Env):
    """It shows the stock, the week's demand and the prices of the three suppliers."""

    observation_space = gym.spaces.Box(0, np.inf, (5,), np.float64)
    action_space = gym.spaces.Tuple(
        [gym.spaces.Discrete(3), gym.spaces.Box(0, LARGEST_ORDER, (1,))]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.week, self.stock = 0, 0.0
        return self._next_week(), {}

    def step(self, action):
        supplier, (tonnes,) = action
        sold = min(self.stock + tonnes, self.demand)
        self.stock, self.week = min(self.stock + tonnes - sold, STORE), self.week + 1
        profit = SALE_PRICE * sold - self.prices[supplier] * tonnes - HOLDING_COST * self.stock
        return self._next_week(), float(profit), False, self.week == WEEKS, {}

    def _next_week(self):
        self.demand, self.prices = (
            self.np_random.uniform(20, 120),
            self.np_random.uniform(400, 900, 3),
        )
        return np.array([self.stock, self.demand, *self.prices])


def script(obs, info):
    """Buy what the week needs from the cheapest."""
    stock, demand, *prices = obs
    return int(np.argmin(prices)), np.float32([max(demand - stock, 0)])
