"""Maintenance: run a press slowly or fast, or service it. The cost counts faulty parts."""

import gymnasium as gym
import numpy as np

SERVICE, SLOW, FAST = range(3)
PARTS, WEAR, SHIFTS = (0, 600, 1000), (0, 4.0, 10.0), 100  # wear is in micrometres
SERVICE_FEE = 900.0
COST_LIMIT = 1500.0


class Press(gym.Env):
    """It shows the wear of the die, and what a part of the present order earns."""

    observation_space = gym.spaces.Box(0, np.inf, (2,), np.float64)
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shift, self.wear = 0, self.np_random.uniform(0, 30)
        return self._next_order(), {}

    def step(self, action):
        faulty = self.np_random.binomial(PARTS[action], min(0.002 + (self.wear / 200) ** 2, 0.5))
        earned = -SERVICE_FEE if action == SERVICE else PARTS[action] * self.margin
        worn = self.wear + WEAR[action] * self.np_random.uniform(0.5, 1.5)
        self.wear, self.shift = 0.0 if action == SERVICE else worn, self.shift + 1
        return self._next_order(), earned, False, self.shift == SHIFTS, {"cost": float(faulty)}

    def _next_order(self):
        self.margin = self.np_random.uniform(0.5, 3.5)
        return np.array([self.wear, self.margin])


def script(obs, info):
    """Service a worn die, sooner during a poor order, and run fast only for the better ones."""
    wear, margin = obs
    return SERVICE if wear > 20 + 10 * margin else FAST if margin > 1 else SLOW
