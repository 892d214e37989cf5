"""Dosing: keep a patient at the right depth of sedation for an hour, with an infusion pump."""

import gymnasium as gym
import numpy as np

LARGEST_RATE, MINUTES, STEPS = 3000.0, 0.5, 120  # in mg an hour, and the length of a step
AWAKE, TARGET = 97.0, 50.0  # of the monitor's index
ELIMINATION, TO_TISSUE, FROM_TISSUE, TO_BRAIN = 0.12, 0.11, 0.055, 0.45  # a minute


class Infusion(gym.Env):
    """It shows the index, the modelled levels in plasma and tissue, and the patient's weight."""

    observation_space = gym.spaces.Box(0, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(0, LARGEST_RATE, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.weight, self.tolerance = self.np_random.uniform([50, 2.2], [110, 4.0])
        self.plasma = self.tissue = self.brain = self.stimulus = 0.0
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        dose = float(action[0]) / 60 / (0.23 * self.weight)
        exchange = TO_TISSUE * self.plasma - FROM_TISSUE * self.tissue
        self.brain += MINUTES * TO_BRAIN * (self.plasma - self.brain)
        self.plasma += MINUTES * (dose - ELIMINATION * self.plasma - exchange)
        self.tissue += MINUTES * exchange
        self.stimulus = 0.95 * self.stimulus + self.np_random.normal(0, 1)
        self.steps += 1
        obs = self._observe()
        return obs, -abs(obs[0] - TARGET), False, self.steps == STEPS, {}

    def _observe(self):
        index = AWAKE / (1 + (self.brain / self.tolerance) ** 2) + self.stimulus
        return np.array([np.clip(index, 0, 100), self.plasma, self.tissue, self.weight])


def script(obs, info):
    """Replace what leaves the plasma, and add in proportion to the error of the index."""
    index, plasma, tissue, weight = obs
    leaving = (ELIMINATION + TO_TISSUE) * plasma - FROM_TISSUE * tissue
    dose = leaving + 0.04 * (index - TARGET) + 0.3 * (3 - plasma)
    return np.clip([60 * 0.23 * weight * dose], 0, LARGEST_RATE).astype(np.float32)
