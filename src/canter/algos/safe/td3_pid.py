"""TD3 with the PID multiplier of Stooke, Achiam and Abbeel 2020, as in OmniSafe."""

from typing import ClassVar

from canter.algos.actor_critic.td3 import TD3
from canter.algos.common.constraints import Constraint, PIDLagrangian, PIDOptions
from canter.core.algorithm import About
from canter.core.schedule import ScheduledAmount, constant
from canter.nets.network import Activation


class TD3PID(PIDOptions, TD3):
    about: ClassVar = About(
        "td3_pid", "safe", "Stooke et al. 2020, on TD3", ("continuous",), needs=("cost",)
    )

    action_noise: ScheduledAmount = constant(0.3)  # as in td3_lag
    activation_fn: Activation = "relu"  # as in sac_pid

    @property
    def constraint(self) -> Constraint:
        return PIDLagrangian(self)
