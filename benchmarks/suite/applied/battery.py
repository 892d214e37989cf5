"""Energy trading: charge or discharge a 2 MWh battery each hour, for a month. In kW and euros."""

import gymnasium as gym
import numpy as np

CAPACITY, POWER, EFFICIENCY, HOURS = 2000.0, 500.0, 0.95, 720
WEAR = 0.004  # euros for each kWh that goes in or out


class Battery(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = gym.spaces.Box(-POWER, POWER, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.charge, self.hour, self.shock = CAPACITY / 2, 0, 0.0
        return self._observe(), {}

    def step(self, action):
        stored = np.clip(float(action[0]), -self.charge, CAPACITY - self.charge)
        bought = stored / EFFICIENCY if stored > 0 else stored * EFFICIENCY
        profit = -bought * self._price() / 1000 - WEAR * abs(stored)
        self.charge, self.hour = self.charge + stored, self.hour + 1
        self.shock = 0.8 * self.shock + self.np_random.normal(0, 6)
        return self._observe(), profit, False, self.hour == HOURS, {}

    def _price(self):
        """In euros for a MWh, with a peak in the morning and a higher one in the evening."""
        angle = 2 * np.pi * self.hour / 24
        return 90 + 20 * np.cos(angle - 4.7) + 35 * np.cos(2 * angle - 3.7) + self.shock

    def _observe(self):
        return np.array([self.charge, self._price(), self.hour % 24])


def script(obs, info):
    """Buy when power is cheap, and sell when it is expensive."""
    _, price, _ = obs
    return np.array([POWER if price < 75 else -POWER if price > 105 else 0], np.float32)
