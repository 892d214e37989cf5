"""QR-DQN: Dabney et al. 2018, "Distributional Reinforcement Learning with Quantile Regression".

The network gives quantiles of each action's return, and their mean is its value.
"""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.learner import OnlineQ, QLearner, QModel
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.spec import DISCRETE, Spec
from canter.core.units import Normalized, PositiveReward
from canter.maths.branches import to_joint
from canter.maths.choices import chosen
from canter.maths.losses import quantile_huber
from canter.maths.returns import Transition


class QuantileLearner(QLearner):
    model_options: ClassVar = (*QLearner.model_options, "n_quantiles")

    n_quantiles: Size = 32
    """Quantiles of the return, for each action."""
    double_q: bool = True
    """Choose the next action with the online network, and value it with the target network."""
    huber_delta: PositiveReward = Normalized(0.2)
    """The paper's κ. Where returns spread less than this, the quantiles turn into expectiles."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        return QModel(self.networks(spec)(self.n_quantiles * spec.n_joint, key), spec.branches)

    def quantiles(self, model: QModel, obs: Obs) -> Float[Array, "batch quantiles actions"]:
        outputs = model.q(obs.value)
        return outputs.reshape(len(outputs), self.n_quantiles, -1)

    def q_values(self, model: QModel, obs: Obs) -> Float[Array, "batch actions"]:
        return self.quantiles(model, obs).mean(1)

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        """Algorithm 1."""
        best = self.best(model if self.double_q else target, batch.next_obs)
        following = chosen(self.quantiles(target, batch.next_obs), best[:, None])
        y = jax.lax.stop_gradient(batch.reward[:, None] + batch.discount[:, None] * following)
        action = to_joint(model.branches, batch.action)
        quantiles = chosen(self.quantiles(model, batch.obs), action[:, None])
        return quantile_huber(quantiles, y, self.huber_delta), jnp.abs((y - quantiles).mean(-1))


@final
class QRDQN(OnlineQ, QuantileLearner):
    about: ClassVar = About("qrdqn", "value", "Dabney et al. 2018", DISCRETE)
