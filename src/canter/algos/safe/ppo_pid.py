"""PPO with a PID multiplier: Stooke, Achiam and Abbeel 2020, "Responsive Safety in Reinforcement
Learning by PID Lagrangian Methods".
"""

from typing import ClassVar

from canter.algos.common.constraints import Constraint, PIDLagrangian, PIDOptions
from canter.algos.policy_gradient.ppo import PPO
from canter.core.algorithm import About
from canter.core.spec import ANY_ACTIONS


class PPOPID(PIDOptions, PPO):
    about: ClassVar = About(
        "ppo_pid", "safe", "Stooke et al. 2020", ANY_ACTIONS, aliases=("cppo_pid",), needs=("cost",)
    )

    @property
    def constraint(self) -> Constraint:
        return PIDLagrangian(self)
