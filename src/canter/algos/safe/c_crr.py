"""Constrained CRR, as in Lee et al. 2022, "COptiDICE" (their baseline C-CRR).

An action is cloned for its advantage in value less a multiple of its advantage in cost.
"""

from typing import Any, ClassVar

from canter.algos.actor_critic.critics import cost_q
from canter.algos.common.constraints import Constraint, OfflineLagrangian, OfflineLagrangianOptions
from canter.algos.offline.crr import CRR
from canter.core.algorithm import About
from canter.core.experience import Obs
from canter.core.options import Positive


class CCRR(OfflineLagrangianOptions, CRR):
    about: ClassVar = About(
        "c_crr", "safe", "Lee et al. 2022", ("continuous",), needs=("data", "cost")
    )

    advantage_temperature: Positive = 0.03
    """The paper's β, in units of normalised reward."""

    @property
    def constraint(self) -> Constraint:
        return OfflineLagrangian(self, self.cost_value)

    def cost_value(self, model: Any, memory: None, obs: Obs) -> Any:
        return cost_q(model, obs, self.policy(model, obs).mean)
