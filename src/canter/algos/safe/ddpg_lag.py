"""DDPG-Lagrangian, as in Ji et al. 2024, "OmniSafe: An Infrastructure for Accelerating Safe
Reinforcement Learning Research". The multiplier follows the cost of the episodes played.
"""

from typing import ClassVar

from canter.algos.actor_critic.ddpg import DDPG, PointOnlyOptions
from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.core.algorithm import About
from canter.core.schedule import ScheduledAmount, constant


class DDPGLag(LagrangianOptions, PointOnlyOptions, DDPG):
    about: ClassVar = About("ddpg_lag", "safe", "Ji et al. 2024", ("continuous",), needs=("cost",))

    action_noise: ScheduledAmount = constant(0.3)  # as in td3_lag

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)
