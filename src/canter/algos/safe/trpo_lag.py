"""TRPO-Lagrangian: Ray, Achiam and Amodei 2019, "Benchmarking Safe Exploration in Deep
Reinforcement Learning". It is TRPO on reward less a multiple of cost, with dual ascent.
"""

from typing import ClassVar

from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.algos.policy_gradient.trpo import TRPO
from canter.core.algorithm import About
from canter.core.spec import UNMIXED


class TRPOLag(LagrangianOptions, TRPO):
    about: ClassVar = About("trpo_lag", "safe", "Ray et al. 2019", UNMIXED, needs=("cost",))

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)
