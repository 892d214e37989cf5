"""EDAC: An et al. 2021, "Uncertainty-Based Offline Reinforcement Learning with Diversified
Q-Ensemble". SAC with the smallest of many critics, whose slopes in the action are driven apart.

With one action dimension a slope has only a sign, so the penalty is left out: its only gradients
would be spikes where a slope crosses zero. What is left is the paper's SAC-N.
"""

from typing import Annotated, Any, ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from canter.algos.control.learner import Critics, Metrics
from canter.algos.control.sac import SoftActorCritic
from canter.algos.offline.source import Offline
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.options import NonNegative, Size
from canter.core.schedule import ScheduledAmount, linear
from canter.maths.losses import mean_cosines
from canter.maths.returns import Transition
from canter.nets.network import Network


@final
class EDAC(Offline, SoftActorCritic):
    about: ClassVar = About("edac", "offline", "An et al. 2021", ("continuous",), needs=("data",))

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    n_critics: Annotated[Size, Field(ge=2)] = 10
    diversity_weight: NonNegative = 1.0
    """The paper's η: the weight of the cosines between the critics' slopes."""

    def critic_penalty(
        self, state: Training, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        def slope(critic: Network) -> Array:
            return jax.grad(lambda action: critic(batch.obs.value, action).sum())(batch.action)

        similarity = mean_cosines(jnp.stack([slope(critic) for critic in critics])).mean()
        # Halved as the squared error is, so that η means what it does in the paper.
        penalty = 0.5 * self.diversity_weight * similarity if batch.action.shape[-1] > 1 else 0.0
        return penalty, {"critic/cosine": similarity / len(critics)}
