"""Heating a district: choose one of three boilers and its output each hour."""

import gymnasium as gym
import numpy as np

HOURS, FULL_OUTPUT, TANK = 72, 30.0, 40.0  # the last two in megawatt hours
EFFICIENCY, TANK_LOSS, SHORTFALL_FINE = np.array([0.9, 0.8, 2.5]), 0.1, 150.0


class Boilers(gym.Env):
    """It shows the heat in the tank, the hour's demand, and the prices of gas, wood and power."""

    observation_space = gym.spaces.Box(0, np.inf, (5,), np.float64)
    action_space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Box(0, FULL_OUTPUT, (1,))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour, self.stored = 0, 0.0
        return self._next_hour(), {}

    def step(self, action):
        boiler, (heat,) = action
        spare = self.stored + heat - self.demand
        bill = heat * self.prices[boiler] / EFFICIENCY[boiler] + SHORTFALL_FINE * max(-spare, 0)
        self.stored, self.hour = (1 - TANK_LOSS) * np.clip(spare, 0, TANK), self.hour + 1
        return self._next_hour(), -float(bill), False, self.hour == HOURS, {}

    def _next_hour(self):
        self.demand = 14 + 7 * np.sin(2 * np.pi * self.hour / 24) + self.np_random.uniform(-3, 3)
        self.prices = self.np_random.uniform([30, 30, 40], [70, 50, 220])
        return np.array([self.stored, self.demand, *self.prices])


def script(obs, info):
    """Make what the hour needs, with the boiler whose heat is cheapest."""
    stored, demand = obs[:2]
    return int((obs[2:] / EFFICIENCY).argmin()), np.float32([max(demand - stored, 0)])
