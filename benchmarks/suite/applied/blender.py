"""Process control: hold a tank's level and temperature with a hot and a cold feed, in SI units."""

import gymnasium as gym
import numpy as np

AREA, SECONDS, STEPS = 2.0, 10.0, 120
HOT, COLD, LEVEL, LARGEST_FEED = 363.0, 288.0, 1.5, 0.03
ATMOSPHERE, PASCALS_A_METRE = 101_325.0, 9810.0


class Blender(gym.Env):
    """It shows the pressure at the bottom, the temperature, its set point and the outflow."""

    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(0, LARGEST_FEED, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draws = self.np_random.uniform([1.0, 305, 315, 0.015], [2.0, 345, 335, 0.03])
        self.level, self.temperature, self.set_point, self.outflow = draws
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        hot, cold = map(float, action)
        heat = hot * (HOT - self.temperature) + cold * (COLD - self.temperature)
        self.temperature += SECONDS * heat / (AREA * self.level)
        self.level = np.clip(self.level + SECONDS * (hot + cold - self.outflow) / AREA, 0.4, 3)
        self.outflow = np.clip(self.outflow + self.np_random.normal(0, 0.001), 0.01, 0.035)
        self.steps += 1
        loss = 4 * abs(self.temperature - self.set_point) + 60 * abs(self.level - LEVEL) + 50 * hot
        return self._observe(), -loss, False, self.steps == STEPS, {}

    def _observe(self):
        pressure = ATMOSPHERE + PASCALS_A_METRE * self.level
        return np.array([pressure, self.temperature, self.set_point, self.outflow])


def script(obs, info):
    """Feed-forward from the outflow, and proportional control of level and temperature."""
    pressure, temperature, set_point, outflow = obs
    level = (pressure - ATMOSPHERE) / PASCALS_A_METRE
    total = np.clip(outflow + 0.1 * (LEVEL - level), 0.005, 1.5 * LARGEST_FEED)
    share = np.clip((set_point + 5 * (set_point - temperature) - COLD) / (HOT - COLD), 0, 1)
    return np.clip([share * total, (1 - share) * total], 0, LARGEST_FEED).astype(np.float32)
