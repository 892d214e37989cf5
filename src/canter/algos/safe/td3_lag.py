"""TD3-Lagrangian, as in Ji et al. 2024, "OmniSafe: An Infrastructure for Accelerating Safe
Reinforcement Learning Research". The multiplier follows the cost of the episodes played.
"""

from typing import ClassVar

from canter.algos.actor_critic.td3 import TD3
from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.core.algorithm import About
from canter.core.schedule import ScheduledAmount, constant


class TD3Lag(LagrangianOptions, TD3):
    about: ClassVar = About("td3_lag", "safe", "Ji et al. 2024", ("continuous",), needs=("cost",))

    # TD3's narrower noise leaves the critics' gradients in the action poorly determined.
    action_noise: ScheduledAmount = constant(0.3)

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)
