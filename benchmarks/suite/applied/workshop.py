"""Scheduling: choose which waiting job a machine runs next. Each job costs money while it waits."""

import gymnasium as gym
import numpy as np

SLOTS, JOBS = 6, 30
ARRIVALS = 1 / 50  # jobs a minute


class Workshop(gym.Env):
    """A row of the observation has a job's minutes, and the euros that an hour's wait costs."""

    observation_space = gym.spaces.Box(0, np.inf, (SLOTS, 2), np.float64)
    action_space = gym.spaces.Discrete(SLOTS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.queue, self.to_come = np.zeros((SLOTS, 2)), JOBS
        self._admit(SLOTS - 1)
        return self.queue.copy(), self._info()

    def step(self, action):
        minutes = self.queue[action, 0]
        assert minutes > 0, "that slot is empty"
        self.queue[action] = 0
        loss = minutes / 60 * self.queue[:, 1].sum()
        self._admit(max(self.np_random.poisson(ARRIVALS * minutes), not self.queue.any()))
        return self.queue.copy(), -loss, not self.queue.any(), False, self._info()

    def _admit(self, count):
        for slot in np.flatnonzero(self.queue[:, 0] == 0)[: min(count, self.to_come)]:
            self.queue[slot] = self.np_random.uniform([10, 20], [120, 400])
            self.to_come -= 1

    def _info(self):
        return {"action_mask": (self.queue[:, 0] > 0).astype(np.int8)}


def script(obs, info):
    """Smith's rule: the job whose waiting cost is largest for each minute that it takes."""
    return int(np.argmax(obs[:, 1] / np.maximum(obs[:, 0], 1)))
