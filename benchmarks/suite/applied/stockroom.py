"""Stock-keeping: order each day, for delivery two days later. Half a year, in units and euros."""

import gymnasium as gym
import numpy as np

PRICE, UNIT_COST, HOLDING_COST, SHORTAGE_COST = 25.0, 14.0, 0.5, 5.0
WEEKLY_DEMAND = np.array([80, 85, 90, 100, 130, 150, 65.0])
LARGEST_ORDER, PALLET, DAYS = 320.0, 40.0, 180


class Stockroom(gym.Env):
    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)

    def __init__(self, pallets=False):
        self.pallets = pallets
        self.action_space = gym.spaces.Box(0, LARGEST_ORDER, (1,))
        if pallets:
            self.action_space = gym.spaces.Discrete(int(LARGEST_ORDER / PALLET) + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.on_order, self.day = self.np_random.uniform(100, 300), 100.0, 0
        return self._observe(), {}

    def step(self, action):
        order = PALLET * int(action) if self.pallets else float(action[0])
        demand = max(WEEKLY_DEMAND[self.day % 7] + self.np_random.normal(0, 20), 0)
        sold = min(demand, self.stock)
        profit = PRICE * sold - UNIT_COST * order
        profit -= HOLDING_COST * (self.stock - sold) + SHORTAGE_COST * (demand - sold)
        self.stock += self.on_order - sold
        self.on_order, self.day = order, self.day + 1
        return self._observe(), profit, False, self.day == DAYS, {}

    def _observe(self):
        weekday = self.day % 7
        return np.array([self.stock, self.on_order, weekday, WEEKLY_DEMAND[weekday]])


def script(obs, info):
    """Order up to three days' expected demand, and a safety stock."""
    stock, on_order, weekday, _ = obs
    needed = WEEKLY_DEMAND[(int(weekday) + np.arange(3)) % 7].sum() + 60
    return np.clip([needed - stock - on_order], 0, LARGEST_ORDER).astype(np.float32)


def script_in_pallets(obs, info):
    return round(script(obs, info)[0] / PALLET)
