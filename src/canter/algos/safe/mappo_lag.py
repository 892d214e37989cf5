"""MAPPO-Lagrangian: Gu et al. 2023, "Safe Multi-Agent Reinforcement Learning for Multi-Robot
Control".

The limit is on the team's cost, the mean over its agents, so there is one multiplier. The agents
learn at once, as in MAPPO, where the paper's take turns.
"""

from typing import ClassVar

from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.algos.multi_agent.mappo import TeamPPOOptions
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import Team
from canter.core.algorithm import About
from canter.core.spec import ANY_ACTIONS


class MAPPOLag(LagrangianOptions, TeamPPOOptions, PPO):
    about: ClassVar = About(
        "mappo_lag", "safe", "Gu et al. 2023", ANY_ACTIONS, needs=("cost", "agents")
    )

    @property
    def team(self) -> Team:
        return Team(self)

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)
