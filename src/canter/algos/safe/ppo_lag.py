"""PPO-Lagrangian: Ray, Achiam and Amodei 2019, "Benchmarking Safe Exploration in Deep
Reinforcement Learning". It is PPO on reward less a multiple of cost, with dual ascent.
"""

from typing import ClassVar

from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.algos.policy_gradient.ppo import PPO
from canter.core.algorithm import About
from canter.core.spec import ANY_ACTIONS


class PPOLag(LagrangianOptions, PPO):
    about: ClassVar = About("ppo_lag", "safe", "Ray et al. 2019", ANY_ACTIONS, needs=("cost",))

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)
