"""A small PettingZoo environment with known answers. Workers import this, so it has no JAX."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Staggered(ParallelEnv):
    """Shows the time and pays 1. A terminates at step 2 and leaves; B is truncated at step 5.

    `liberty` names a way in which home-made environments bend the rules.
    """

    possible_agents = ("a", "b")

    def __init__(self, liberty=None):
        self.liberty = liberty

    def observation_space(self, agent):
        return spaces.Box(0, 5, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["a", "b"]
        return {agent: [0] for agent in self.agents}, {}

    def step(self, actions):
        self.t += 1
        named = self.possible_agents if self.liberty == "keeps the dead" else list(actions)
        obs = {agent: [self.t] for agent in named}
        ends = {agent: agent == "a" and self.t >= 2 for agent in named}
        cuts = {agent: agent == "b" and self.t == 5 for agent in named}
        self.agents = [agent for agent in named if not ends[agent] and not cuts[agent]]
        if self.liberty == "shows the dead nothing" and self.t == 2:
            obs["a"] = None
        if self.liberty == "forgets the flag":
            ends.pop("a", None)
        if self.liberty == "never updates agents":
            self.agents, obs = ["a", "b"], {"a": [self.t], "b": [self.t]}
        if self.liberty == "adds an entry":
            ends["__all__"] = not self.agents
        return obs, dict.fromkeys(actions, 1), ends, cuts, dict.fromkeys(named)

    def state(self):
        return np.array([10.0 * self.t])
