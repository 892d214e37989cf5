"""TRPO with the PID multiplier of Stooke, Achiam and Abbeel 2020, as in OmniSafe."""

from typing import ClassVar

from canter.algos.common.constraints import Constraint, PIDLagrangian, PIDOptions
from canter.algos.policy_gradient.trpo import TRPO
from canter.core.algorithm import About
from canter.core.spec import UNMIXED


class TRPOPID(PIDOptions, TRPO):
    about: ClassVar = About(
        "trpo_pid", "safe", "Stooke et al. 2020, on TRPO", UNMIXED, needs=("cost",)
    )

    @property
    def constraint(self) -> Constraint:
        return PIDLagrangian(self)
