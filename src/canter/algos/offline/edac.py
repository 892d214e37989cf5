"""EDAC: An et al. 2021, "Uncertainty-Based Offline Reinforcement Learning with Diversified
Q-Ensemble". It is SAC with the smallest of many critics, whose gradients in the action are
driven apart.

With one action dimension such a gradient has only a sign, so the penalty is left out: it would
only give spikes where that sign changes. What is left is the paper's SAC-N.
"""

from typing import Annotated, Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import Field

from canter.algos.actor_critic.critics import Critics
from canter.algos.common.train_state import TrainState
from canter.algos.offline.offline_sac import OfflineSAC
from canter.core.algorithm import About, Metrics
from canter.core.options import NonNegative, Size
from canter.maths.losses import mean_cosines
from canter.maths.returns import Transition
from canter.nets.network import Network


class EDAC(OfflineSAC):
    about: ClassVar = About("edac", "offline", "An et al. 2021", ("continuous",), needs=("data",))

    n_critics: Annotated[Size, Field(ge=2)] = 10
    diversity_weight: NonNegative = 1.0
    """The paper's η: the weight of the cosines between the critics' gradients in the action."""

    def critic_penalty(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        def action_gradient(critic: Network) -> Array:
            return jax.grad(lambda action: critic(batch.obs.value, action).sum())(batch.action)

        similarity = mean_cosines(jnp.stack([action_gradient(critic) for critic in critics])).mean()
        # Halved as the squared error is, so that η means what it does in the paper.
        penalty = 0.5 * self.diversity_weight * similarity if batch.action.shape[-1] > 1 else 0.0
        return penalty, {"critic/cosine": similarity / len(critics)}
