"""TD3-Lagrangian, as in Ji et al. 2024, "OmniSafe: An Infrastructure for Accelerating Safe
Reinforcement Learning Research". The multiplier follows the cost of the episodes played.
"""

from typing import ClassVar, final

from jaxtyping import Array, Float

from canter.algos.control.learner import q_cost, q_values
from canter.algos.control.td3 import TwinDelayed
from canter.algos.off_policy import OffPolicy
from canter.algos.safe.constraint import EpisodeLagrangian
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.schedule import ScheduledAmount, constant
from canter.maths.losses import penalized
from canter.maths.returns import Transition


@final
class TD3Lag(EpisodeLagrangian, OffPolicy, TwinDelayed):
    about: ClassVar = About("td3_lag", "safe", "Ji et al. 2024", ("continuous",), needs=("cost",))
    n_cost_critics: ClassVar = 1

    # TD3's narrower noise leaves the critics' slopes in the action poorly determined.
    action_noise: ScheduledAmount = constant(0.3)

    def actor_loss(self, state: Training, batch: Transition, action: Array) -> Float[Array, ""]:
        value = q_values(state.model.critics[:1], batch.obs, action)[0]
        cost = q_cost(state.model, batch.obs, action)
        return -penalized(value, cost, state.multiplier.value).mean()
