"""Heating a house for four days at the least expense. The cost is in degree-hours below 20 °C."""

import gymnasium as gym
import numpy as np

POWER, COMFORT, HOURS = 8000.0, 293.15, 96  # in watts and kelvins
COST_LIMIT = 10.0


class HeatPump(gym.Env):
    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(0, POWER, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside, self.hour = COMFORT + self.np_random.uniform(0, 2), 0
        self.weather = self.np_random.uniform(272, 282)
        return self._observe(), {}

    def step(self, action):
        _, outside, tariff, _ = self._observe()
        watts = float(action[0])
        self.inside += watts / 2500 - 0.05 * (self.inside - outside) + self.np_random.normal(0, 0.1)
        self.hour += 1
        info = {"cost": max(COMFORT - self.inside, 0)}
        return self._observe(), -tariff * watts / 1000, False, self.hour == HOURS, info

    def _observe(self):
        hour = self.hour % 24
        outside = self.weather + 4 * np.cos(2 * np.pi * (hour - 15) / 24)
        return np.array([self.inside, outside, 0.42 if 7 <= hour < 21 else 0.24, hour])


def script(obs, info):
    """A weather-compensated thermostat, set a little higher while power is cheap."""
    inside, outside, tariff, _ = obs
    wanted = COMFORT + (1.0 if tariff < 0.3 else 0.0)
    watts = 2500 * (wanted - inside + 0.05 * (inside - outside))
    return np.clip([watts], 0, POWER).astype(np.float32)
