"""CQL for discrete actions: Kumar et al. 2020, "Conservative Q-Learning for Offline Reinforcement
Learning". QR-DQN with equation 4's gap, whose log-sum-exp is exact over the legal actions.
"""

from typing import ClassVar, final

import jax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.offline.source import Offline
from canter.algos.value.learner import QModel
from canter.algos.value.qrdqn import QuantileLearner
from canter.core.agent import About
from canter.core.options import Size
from canter.core.schedule import ScheduledAmount, ScheduledShare, constant, linear
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized, PositiveReward
from canter.maths.branches import legal_joint, to_joint
from canter.maths.choices import chosen
from canter.maths.returns import Transition


@final
class DiscreteCQL(Offline, QuantileLearner):
    about: ClassVar = About(
        "discrete_cql", "offline", "Kumar et al. 2020", DISCRETE, needs=("data",)
    )

    batch_size: Size = 64
    return_steps: Size = 1  # longer returns would value the logged actions, not better ones
    learning_rate: ScheduledAmount = linear(5e-4, 0.0)
    epsilon: ScheduledShare = constant(0.05)
    target_update_interval: Size = 200
    """Gradient steps between updates of the target network."""
    conservative_weight: NonNegativeReward = Normalized(0.2)
    """The paper's α: the weight of the gap, beside the quantile loss."""
    gap_temperature: PositiveReward = Normalized(0.05)
    """Of the gap's log-sum-exp. The lower it is, the more only the highest values count."""

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        losses, errors = super().losses(model, target, batch, key)
        q, legal = self.q_values(model, batch.obs), legal_joint(model.branches, batch.obs.mask)
        logged = chosen(q, to_joint(model.branches, batch.action))
        temperature = self.gap_temperature
        gap = temperature * jax.nn.logsumexp(q / temperature, axis=-1, where=legal) - logged
        return losses + self.conservative_weight * gap, errors
