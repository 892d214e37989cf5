"""PPO: Schulman et al. 2017, "Proximal Policy Optimization Algorithms", with the clipped ratio.

The actor and the critic are separate networks. An action of several parts has one joint ratio.
The objective is in `surrogate.py`, and the optional refinements are in `refined.py`.
"""

from typing import ClassVar, final

from canter.algos.policy.on_policy import OnPolicy
from canter.algos.policy.refined import Refined
from canter.algos.policy.surrogate import Clipped, EarlyStopping, SurrogateLearner
from canter.core.agent import About
from canter.core.spec import ANY_ACTIONS


class Proximal(Clipped, EarlyStopping, OnPolicy, SurrogateLearner):
    """The clipped objective and the critic's error, for several epochs on each rollout."""


@final
class PPO(Refined):
    about: ClassVar = About("ppo", "policy", "Schulman et al. 2017", ANY_ACTIONS)
