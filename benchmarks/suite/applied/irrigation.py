"""Watering three fields with one pump: choose a field and a depth of water each day."""

import gymnasium as gym
import numpy as np

DAYS, DEEPEST, SATURATED, AMPLE = 60, 40.0, 100.0, 60.0  # but for the days, in millimetres
DAILY_GROWTH, WATER_PRICE = np.array([300.0, 200.0, 120.0]), 6.0


class Irrigation(gym.Env):
    """It shows the water in each field's soil, and how much the day will evaporate."""

    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)
    action_space = gym.spaces.Tuple([gym.spaces.Discrete(3), gym.spaces.Box(0, DEEPEST, (1,))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.soil = 0, self.np_random.uniform(30, 80, 3)
        return self._next_day(), {}

    def step(self, action):
        field, (depth,) = action
        self.soil[field] += depth
        self.soil = np.clip(self.soil - self.evaporation, 0, SATURATED)
        moisture, is_flooded = np.minimum(self.soil / AMPLE, 1), self.soil > 0.9 * SATURATED
        growth = DAILY_GROWTH @ (moisture**2 * np.where(is_flooded, 0.6, 1))
        self.day += 1
        return self._next_day(), float(growth - WATER_PRICE * depth), False, self.day == DAYS, {}

    def _next_day(self):
        self.evaporation = self.np_random.uniform(2, 8)
        return np.array([*self.soil, self.evaporation])


def script(obs, info):
    """Water the driest field, enough to last until its next turn."""
    soil = obs[:3]
    return int(soil.argmin()), np.float32([np.clip(AMPLE + 15 - soil.min(), 0, DEEPEST)])
