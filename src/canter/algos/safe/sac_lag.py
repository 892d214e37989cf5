"""SAC-Lagrangian: Ha et al. 2020, "Learning to Walk in the Real World with Minimal Human Effort".

As in OmniSafe, the multiplier follows the cost of the episodes played, so the limit holds even
where the cost critic errs. That critic values the policy's sampled action, with no entropy term.
"""

from typing import ClassVar, final

from jaxtyping import Array, PRNGKeyArray

from canter.algos.control.learner import PerAction, q_cost
from canter.algos.control.sac import SoftActorCritic
from canter.algos.off_policy import OffPolicy
from canter.algos.safe.constraint import EpisodeLagrangian
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.experience import Obs


@final
class SACLag(EpisodeLagrangian, OffPolicy, SoftActorCritic):
    about: ClassVar = About("sac_lag", "safe", "Ha et al. 2020", ("continuous",), needs=("cost",))
    n_cost_critics: ClassVar = 1

    def objective(self, state: Training, obs: Obs, action: Array, key: PRNGKeyArray) -> PerAction:
        value, cost = super().objective(state, obs, action, key), q_cost(state.model, obs, action)
        return value - state.multiplier.value * cost
