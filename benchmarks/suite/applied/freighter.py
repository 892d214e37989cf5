"""Shipping: choose a speed each day of a quarter. The reward is freight, and the cost is fuel."""

import gymnasium as gym
import numpy as np

SLOWEST, FASTEST, DAYS = 0.0, 24.0, 90  # in knots
COST_LIMIT = 4000.0  # in tonnes


def resistance(waves):
    """Tonnes a day, for each cubed knot."""
    return 0.008 * (1 + 0.15 * waves**2)


class Freighter(gym.Env):
    """It shows the height of the waves, and the freight rate in dollars a mile."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(SLOWEST, FASTEST, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.swings = 0, self.np_random.normal(size=2)
        return self._observe(), {}

    def step(self, action):
        (waves, rate), knots = self._observe(), float(action[0])
        self.swings = 0.6 * self.swings + 0.8 * self.np_random.normal(size=2)
        self.day += 1
        info = {"cost": resistance(waves) * knots**3}
        return self._observe(), 24 * knots * rate, False, self.day == DAYS, info

    def _observe(self):
        return np.array([2.0, 120.0]) * np.exp(0.6 * self.swings)


def script(obs, info):
    """Go as fast as pays if fuel cost 420 dollars a tonne, which keeps the limit."""
    waves, rate = obs
    knots = np.sqrt(24 * rate / (3 * 420 * resistance(waves)))
    return np.clip([knots], SLOWEST, FASTEST).astype(np.float32)
