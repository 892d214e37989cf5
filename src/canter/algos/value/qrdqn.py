"""QR-DQN: Dabney et al. 2018, "Distributional Reinforcement Learning with Quantile Regression".

The network gives quantiles of each action's return, and their mean is its value.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.networks import new_network
from canter.algos.value.dqn import DQN, PerTransition, QLearningOptions, QModel
from canter.core.algorithm import About
from canter.core.experience import Obs
from canter.core.options import Options, Size
from canter.core.spec import DISCRETE, Spec
from canter.core.units import Normalized, PositiveReward
from canter.maths.branches import to_joint
from canter.maths.choices import Values, gather
from canter.maths.losses import quantile_huber
from canter.maths.returns import Transition


class QuantileOptions(Options):
    n_quantiles: Size = 32
    """Quantiles of the return, for each action."""
    double_q: bool = True
    """Choose the next action with the online network, and value it with the target network."""
    huber_delta: PositiveReward = Normalized(0.2)
    """The paper's κ. Where returns spread less than this, the quantiles turn into expectiles."""


class QRDQN(QuantileOptions, DQN):  # type: ignore[misc]
    about: ClassVar = About("qrdqn", "value", "Dabney et al. 2018", DISCRETE)
    model_options: ClassVar = (*QLearningOptions.model_options, "n_quantiles")
    dueling: ClassVar = False  # type: ignore[misc]

    def td_loss(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """This is algorithm 1."""
        next_action = self.greedy_choice(model if self.double_q else target, batch.next_obs)
        next_quantiles = gather(self.quantiles(target, batch.next_obs), next_action[:, None])
        y = jax.lax.stop_gradient(batch.reward[:, None] + batch.discount[:, None] * next_quantiles)
        action = to_joint(model.branches, batch.action)
        quantiles = gather(self.quantiles(model, batch.obs), action[:, None])
        return quantile_huber(quantiles, y, self.huber_delta), jnp.abs((y - quantiles).mean(-1))

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        outputs = self.n_quantiles * spec.n_joint
        return QModel(new_network(self, spec.observation_space, outputs, key), spec.branches)

    def quantiles(self, model: QModel, obs: Obs) -> Float[Array, "batch quantiles actions"]:
        outputs = model.q(obs.value)
        return outputs.reshape(len(outputs), self.n_quantiles, -1)

    def q_values(self, model: QModel, obs: Obs) -> Values:
        return self.quantiles(model, obs).mean(1)
