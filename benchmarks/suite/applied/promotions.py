"""Marketing: choose a channel and a discount for each group of customers."""

import gymnasium as gym
import numpy as np

CHANNEL_COST, BEST_AGE = np.array([20.0, 60.0, 150.0]), np.array([25, 45, 70])  # app, email, post
LARGEST_DISCOUNT, MARGIN, CUSTOMERS, GROUPS = 40.0, 0.45, 1000, 20  # the first in per cent


def expected_orders(age, sensitivity, channel, discount):
    reach = 0.05 * np.exp(-(((age - BEST_AGE[channel]) / 18) ** 2))
    return CUSTOMERS * reach * (1 + sensitivity * discount / 100)


class Promotions(gym.Env):
    """It shows a group's age, how much it answers to prices, and its usual basket."""

    observation_space = gym.spaces.Box(0, np.inf, (3,), np.float64)
    action_space = gym.spaces.Tuple(
        [gym.spaces.Discrete(3), gym.spaces.Box(0, LARGEST_DISCOUNT, (1,))]
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.served = 0
        return self._next_group(), {}

    def step(self, action):
        (age, sensitivity, basket), (channel, (discount,)) = self.group, action
        orders = self.np_random.poisson(expected_orders(age, sensitivity, channel, discount))
        profit = orders * basket * (MARGIN - discount / 100) - CHANNEL_COST[channel]
        self.served += 1
        return self._next_group(), float(profit), False, self.served == GROUPS, {}

    def _next_group(self):
        self.group = self.np_random.uniform([18, 0.5, 40], [80, 12, 120])
        return self.group


def script(obs, info):
    """The channel that suits the age, and the discount of a monopolist."""
    age, sensitivity, _ = obs
    discount = np.clip(50 * (MARGIN - 1 / sensitivity), 0, LARGEST_DISCOUNT)
    return int(np.argmin(abs(BEST_AGE - age))), np.float32([discount])
