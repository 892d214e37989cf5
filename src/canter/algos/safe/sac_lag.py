"""SAC-Lagrangian: Ha et al. 2020, "Learning to Walk in the Real World with Minimal Human Effort".

As in OmniSafe, the multiplier follows the cost of the episodes played. The cost critic values the
policy's sampled action, with no entropy term.
"""

from typing import ClassVar

from canter.algos.actor_critic.sac import SAC
from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.core.algorithm import About


class SACLag(LagrangianOptions, SAC):
    about: ClassVar = About("sac_lag", "safe", "Ha et al. 2020", ("continuous",), needs=("cost",))

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self, rescales=False)
