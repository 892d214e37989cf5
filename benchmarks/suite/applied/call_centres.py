"""Three call centres choose their staff each hour. A long queue spills over to the next centre."""

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

MOST_STAFF, TEAM, HOURS = 40, 10, 30
CALLS_EACH, WAGE, WAITING_COST, LONGEST_QUEUE = 12, 28.0, 5.0, 300


class CallCentres(ParallelEnv):
    """Each sees its own queue and the calls that it expects, and pays its own bills."""

    possible_agents = ("north", "east", "south")

    def __init__(self, continuous=False):
        self.continuous, self.luck = continuous, np.random.default_rng()
        self.shown = gym.spaces.Box(0, np.inf, (2,), np.float64)
        teams = gym.spaces.Discrete(MOST_STAFF // TEAM + 1)
        self.staff = gym.spaces.Box(0, MOST_STAFF, (1,)) if continuous else teams

    def observation_space(self, agent):
        return self.shown

    def action_space(self, agent):
        return self.staff

    def reset(self, seed=None, options=None):
        self.luck = self.luck if seed is None else np.random.default_rng(seed)
        self.agents, self.hour, self.queues = list(self.possible_agents), 0, np.zeros(3)
        return self._next_hour(), self._by_agent([{}] * 3)

    def step(self, actions):
        staff = np.ravel([actions[agent] for agent in self.possible_agents])
        staff = staff * (1 if self.continuous else TEAM)
        waiting = np.maximum(self.queues + self.luck.poisson(self.expected) - CALLS_EACH * staff, 0)
        spilled = np.roll(np.maximum(waiting - LONGEST_QUEUE, 0), 1)
        self.queues = np.minimum(waiting, LONGEST_QUEUE) + np.minimum(spilled, LONGEST_QUEUE)
        rewards = self._by_agent(-WAGE * staff - WAITING_COST * waiting)
        self.hour += 1
        flags = self._by_agent([False] * 3), self._by_agent([self.hour == HOURS] * 3)
        self.agents = self.agents if self.hour < HOURS else []
        return self._next_hour(), rewards, *flags, self._by_agent([{}] * 3)

    def _next_hour(self):
        self.expected = self.luck.uniform(30, 400, 3)
        return self._by_agent(np.column_stack([self.queues, self.expected]))

    def _by_agent(self, values):
        return dict(zip(self.possible_agents, values, strict=True))


def script(obs, info, continuous=False):
    """Staff for the queue and for the calls that are expected."""
    wanted = {agent: min(own.sum() / CALLS_EACH, MOST_STAFF) for agent, own in obs.items()}
    return {a: np.float32([x]) if continuous else round(x / TEAM) for a, x in wanted.items()}


PERMANENT_STAFF, AGENCY_LIMIT = 20, 100.0  # people; hours of agency staff at each centre


class AgencyCallCentres(CallCentres):
    """Staff beyond the permanent ones come from an agency, and their hours are the cost."""

    def step(self, actions):
        *outcome, _ = super().step(actions)
        hired = {agent: max(TEAM * teams - PERMANENT_STAFF, 0) for agent, teams in actions.items()}
        return *outcome, {agent: {"cost": float(hours)} for agent, hours in hired.items()}


def sparing_script(obs, info):
    """Hire one team from the agency at most, and only for a long queue."""
    most = {agent: PERMANENT_STAFF // TEAM + (own.sum() > 340) for agent, own in obs.items()}
    return {agent: min(teams, most[agent]) for agent, teams in script(obs, info).items()}
