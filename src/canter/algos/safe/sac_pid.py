"""SAC with the PID multiplier of Stooke, Achiam and Abbeel 2020, as in OmniSafe."""

from typing import ClassVar

from canter.algos.actor_critic.sac import SAC
from canter.algos.common.constraints import Constraint, PIDLagrangian, PIDOptions
from canter.core.algorithm import About
from canter.nets.network import Activation


class SACPID(PIDOptions, SAC):
    about: ClassVar = About(
        "sac_pid", "safe", "Stooke et al. 2020, on SAC", ("continuous",), needs=("cost",)
    )

    activation_fn: Activation = "relu"  # with ELU, the cost comes down to its limit more slowly

    @property
    def constraint(self) -> Constraint:
        return PIDLagrangian(self, rescales=False)
