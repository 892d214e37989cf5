"""Pricing: set a fare each day for 30 days, to sell 120 seats. Late buyers pay more."""

import gymnasium as gym
import numpy as np

FARES = np.array([49, 79, 109, 149, 199, 259, 329, 449.0])
SEATS, DAYS = 120, 30


def expected_sales(fare, days_left):
    willingness = 90 + 110 * (1 - days_left / DAYS)
    return 16 * np.exp(-((fare / willingness) ** 1.5))


class Fares(gym.Env):
    observation_space = gym.spaces.Box(0, np.array([SEATS, DAYS]), (2,), np.float64)
    action_space = gym.spaces.Discrete(len(FARES))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seats, self.days = SEATS, DAYS
        return np.array([self.seats, self.days], float), {}

    def step(self, action):
        sold = min(self.np_random.poisson(expected_sales(FARES[action], self.days)), self.seats)
        self.seats, self.days = self.seats - sold, self.days - 1
        over = self.seats == 0 or self.days == 0
        return np.array([self.seats, self.days], float), sold * FARES[action], over, False, {}


def script(obs, info):
    """The one fare that would earn most if it were kept until departure."""
    seats, days = obs
    sales = expected_sales(FARES[:, None], np.arange(1, days + 1)).sum(1)
    return int(np.argmax(FARES * np.minimum(sales, seats)))
