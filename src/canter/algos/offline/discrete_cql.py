"""CQL for discrete actions: Kumar et al. 2020, "Conservative Q-Learning for Offline Reinforcement
Learning". It is QR-DQN with equation 4's gap, whose log-sum-exp is exact over the legal actions.
"""

from typing import ClassVar

import jax
from jaxtyping import PRNGKeyArray

from canter.algos.common.offline import OfflineForm
from canter.algos.value.dqn import (
    QLearningOptions,
    QLosses,
    QModel,
    QState,
    q_learning_step,
    target_update_phase,
)
from canter.algos.value.qrdqn import QRDQN, QuantileOptions
from canter.core.algorithm import About, Logged, Phase, Update
from canter.core.experience import Window
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, ScheduledShare, constant, linear
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized, PositiveReward
from canter.maths.branches import legal_joint, to_joint
from canter.maths.choices import gather
from canter.maths.returns import n_step


class DiscreteCQL(OfflineForm, QuantileOptions, QLearningOptions):
    about: ClassVar = About(
        "discrete_cql", "offline", "Kumar et al. 2020", DISCRETE, needs=("data",)
    )
    online_class: ClassVar = QRDQN
    model_options: ClassVar = QRDQN.model_options

    batch_size: Size = 64
    return_steps: Size = 1
    """Rewards summed before bootstrapping. More would value the logged actions, not better ones."""
    learning_rate: ScheduledAmount = linear(5e-4, 0.0)
    epsilon: ScheduledShare = constant(0.05)
    target_update_interval: Size = 200
    """Gradient steps between updates of the target network."""
    conservative_weight: NonNegativeReward = Normalized(0.2)
    """The paper's α: the weight of the conservative gap, beside the quantile loss."""
    gap_temperature: PositiveReward = Normalized(0.05)
    """Temperature of the gap's log-sum-exp. The lower, the more only the highest values count."""

    def loss(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> QLosses:
        batch, temperature = n_step(window, self.gamma), self.gap_temperature
        td_loss, td_errors = self.online.td_loss(model, target, batch, key)
        q, legal = (
            self.online.q_values(model, batch.obs),
            legal_joint(model.branches, batch.obs.mask),
        )
        soft_maximum = temperature * jax.nn.logsumexp(q / temperature, axis=-1, where=legal)
        gap = soft_maximum - gather(q, to_joint(model.branches, batch.action))
        losses = td_loss + self.conservative_weight * gap
        return QLosses({"loss/q": (window.weight * losses).mean()}, td_errors)

    def update(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return q_learning_step(
            self, state, lambda m: self.loss(m, state.target, window, key), clock
        )

    def phases(self) -> tuple[Phase, ...]:
        learning = Phase("learn", self.update, Logged(self.batch_size, self.return_steps))
        return target_update_phase(self), learning
