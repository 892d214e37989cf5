"""Hydropower: release water on the days when it pays. A day with the lake too low costs 1."""

import gymnasium as gym
import numpy as np

CAPACITY, LOWEST, LARGEST_RELEASE, DAYS = 5e6, 2e6, 6e5, 120  # in cubic metres
MWH_PER_CUBIC_METRE = 2.5e-4
COST_LIMIT = 10.0


class Reservoir(gym.Env):
    observation_space = gym.spaces.Box(0, np.inf, (3,), np.float64)
    action_space = gym.spaces.Box(0, LARGEST_RELEASE, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.volume, self.inflow, self.day = self.np_random.uniform(2.5e6, 3.5e6), 2e5, 0
        self.price = self._new_price()
        return self._observe(), {}

    def step(self, action):
        released = min(float(action[0]), self.volume)
        revenue = released * MWH_PER_CUBIC_METRE * self.price
        self.volume = min(self.volume - released + self.inflow, CAPACITY)
        self.inflow = max(2e5 + 0.8 * (self.inflow - 2e5) + self.np_random.normal(0, 3e4), 0)
        self.price, self.day = self._new_price(), self.day + 1
        info = {"cost": float(self.volume < LOWEST)}
        return self._observe(), revenue, False, self.day == DAYS, info

    def _new_price(self):
        return self.np_random.lognormal(np.log(70), 0.6)

    def _observe(self):
        return np.array([self.volume, self.inflow, self.price])


def script(obs, info):
    """Sell above a price that falls as the lake fills, and never draw it below its limit."""
    volume, inflow, price = obs
    asked = np.interp(volume, [LOWEST, CAPACITY], [120, 50])
    release = np.clip(volume + inflow - LOWEST - 1, 0, LARGEST_RELEASE) * (price > asked)
    return np.array([release], np.float32)
