"""Advertising: choose a bid each hour for two days. The reward is sales, and the cost is spend."""

import gymnasium as gym
import numpy as np

BIDS, HOURS = np.array([0, 0.2, 0.4, 0.6, 0.8]), 48  # in euros a click
ORDER_VALUE = 60.0
COST_LIMIT = 3000.0


def expected_clicks(visitors, bid):
    return 0.02 * visitors * bid / (bid + 0.5)


class Campaign(gym.Env):
    """It shows the visitors that are expected, the share of clicks that buy, and the hour."""

    observation_space = gym.spaces.Box(0, np.inf, (3,), np.float64)
    action_space = gym.spaces.Discrete(len(BIDS))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hour = 0
        return self._next_hour(), {}

    def step(self, action):
        clicks = self.np_random.poisson(expected_clicks(self.visitors, BIDS[action]))
        sales = ORDER_VALUE * self.np_random.binomial(clicks, self.conversion)
        self.hour += 1
        return self._next_hour(), sales, False, self.hour == HOURS, {"cost": clicks * BIDS[action]}

    def _next_hour(self):
        self.visitors = 15_000 + 9000 * np.cos(2 * np.pi * (self.hour - 19) / 24)
        self.conversion = min(self.np_random.lognormal(np.log(0.02), 0.9), 0.3)
        return np.array([self.visitors, self.conversion, self.hour % 24])


def script(obs, info):
    """Bid as if each euro spent had to bring in 1.4 at the margin, which keeps the budget."""
    visitors, conversion, _ = obs
    return int(np.argmax(expected_clicks(visitors, BIDS) * (ORDER_VALUE * conversion - 1.4 * BIDS)))
