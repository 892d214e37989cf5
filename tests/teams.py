"""Small PettingZoo environments with known answers. Workers import this, so it has no JAX."""

from typing import ClassVar

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Crew(ParallelEnv):
    """Each agent plays its own copy of a task. If `late`, the second joins after one step."""

    metadata: ClassVar = {}
    possible_agents = ("first", "second")

    def __init__(self, make, late=True):
        makers = make if isinstance(make, tuple) else (make, make)
        self.tasks = {agent: own() for agent, own in zip(self.possible_agents, makers, strict=True)}
        self.late = late

    def observation_space(self, agent):
        return self.tasks[agent].observation_space

    def action_space(self, agent):
        return self.tasks[agent].action_space

    def reset(self, seed=None, options=None):
        seeds = (None, None) if seed is None else (2 * seed, 2 * seed + 1)
        starts = {
            a: task.reset(seed=s) for (a, task), s in zip(self.tasks.items(), seeds, strict=True)
        }
        self.waiting = {"second": starts.pop("second")} if self.late else {}
        self.agents = list(starts)
        return tuple({agent: start[part] for agent, start in starts.items()} for part in range(2))

    def step(self, actions):
        assert list(actions) == self.agents, "every living agent acts, and no other"
        results = {agent: self.tasks[agent].step(action) for agent, action in actions.items()}
        results |= {a: (obs, 0.0, False, False, info) for a, (obs, info) in self.waiting.items()}
        self.waiting = {}
        self.agents = [a for a in self.possible_agents if a in results and not any(results[a][2:4])]
        return tuple({agent: own[part] for agent, own in results.items()} for part in range(5))


class Staggered(ParallelEnv):
    """Shows the time and pays 1. A terminates at step 2 and leaves; B is truncated at step 5.

    `liberty` names a way in which home-made environments bend the rules.
    """

    metadata: ClassVar = {}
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
