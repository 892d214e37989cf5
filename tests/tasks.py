"""A Python environment that the contract does not need. Workers import this, so it has no JAX."""

import numpy as np
from gymnasium import spaces

from canter.testing.tasks import Task


class Counter(Task):
    """Shows 0, 1, 2, 3, pays 1 and costs 2 a step, and ends at 3."""

    observation_space = spaces.Box(0, 3, (1,))

    def __init__(self, actions="discrete", ending="terminated"):
        super().__init__(actions)
        self.ending = ending

    def move(self, action):
        over = self.t == 3
        return 1.0, over and self.ending == "terminated", over and self.ending == "truncated"

    def show(self):
        return np.float32([self.t])

    def info(self):
        return {"cost": 2.0} if self.t else {}


LIMIT = {"torque": 3.0}


def capped(obs, limit=LIMIT):
    """A bounds rule whose cap on the first action can be changed from outside."""
    upper = np.tile([limit["torque"], np.inf], (len(obs), 1))
    return np.full_like(upper, -np.inf), upper
