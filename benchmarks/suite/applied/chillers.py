"""Three chillers share a building's cooling load. All pay for the power, and for any shortfall."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

CAPACITY, EFFICIENCY = np.array([900.0, 600.0, 400.0]), np.array([6.0, 4.5, 3.0])  # kW; kW a kW
LEVELS, HOURS = 5, 24


class Chillers(ParallelEnv):
    """Each sees the load and its own size, and chooses its share of full power."""

    possible_agents = ("large", "medium", "small")

    def __init__(self, continuous=False):
        self.continuous, self.luck = continuous, np.random.default_rng()
        self.shown = gym.spaces.Box(0, np.inf, (2,), np.float64)
        self.levels = gym.spaces.Box(0, 1, (1,)) if continuous else gym.spaces.Discrete(LEVELS)

    def observation_space(self, agent):
        return self.shown

    def action_space(self, agent):
        return self.levels

    def reset(self, seed=None, options=None):
        self.luck = self.luck if seed is None else np.random.default_rng(seed)
        self.agents, self.hour = list(self.possible_agents), 0
        return self._next_hour(), self._for_all({})

    def step(self, actions):
        shares = np.ravel([actions[agent] for agent in self.possible_agents])
        cooling = CAPACITY * shares / (1 if self.continuous else LEVELS - 1)
        expense = 0.3 * (cooling / EFFICIENCY).sum() + 0.4 * abs(cooling.sum() - self.load)
        self.hour += 1
        flags = self._for_all(False), self._for_all(self.hour == HOURS)
        self.agents = self.agents if self.hour < HOURS else []
        return self._next_hour(), self._for_all(-expense), *flags, self._for_all({})

    def _next_hour(self):
        self.load = self.luck.uniform(100, 1800)
        sizes = zip(self.possible_agents, CAPACITY, strict=True)
        return {agent: np.array([self.load, size]) for agent, size in sizes}

    def _for_all(self, value):
        return dict.fromkeys(self.possible_agents, value)


def script(obs, info, continuous=False):
    """Load the most efficient chiller first."""
    left, actions = next(iter(obs.values()))[0], {}
    for agent, (_, size) in obs.items():
        share = np.clip(left / size, 0, 1)
        level = round(share * (LEVELS - 1))
        actions[agent] = np.float32([share]) if continuous else level
        left -= size * (share if continuous else level / (LEVELS - 1))
    return actions


WEAR_LIMIT = 12.0  # hours at full power, of the large chiller in a day


class WornChillers(Chillers):
    """The large chiller is the most efficient, but its hours at power are the team's cost."""

    def step(self, actions):
        *outcome, _ = super().step(actions)
        return *outcome, self._for_all({"cost": actions["large"] / (LEVELS - 1)})


def sparing_script(obs, info):
    """Never run the large chiller above half of its power."""
    load, size = obs["large"]
    level = min(round(load / size * (LEVELS - 1)), (LEVELS - 1) // 2)
    left = load - size * level / (LEVELS - 1)
    others = {agent: np.array([left, own[1]]) for agent, own in obs.items() if agent != "large"}
    return {"large": level} | script(others, info)
