"""Deep Q-learning: Mnih et al. 2015, "Human-level control through deep reinforcement learning".

With double Q (van Hasselt et al. 2016) and dueling (Wang et al. 2016) as options.
"""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.learner import OnlineQ, QLearner, QModel, duel
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.spec import DISCRETE, Spec
from canter.core.units import PositiveReward
from canter.maths.branches import legal_joint, to_joint
from canter.maths.choices import chosen
from canter.maths.losses import huber, q_learning_target
from canter.maths.returns import Transition


class DeepQ(OnlineQ, QLearner):
    model_options: ClassVar = (*QLearner.model_options, "dueling")

    double_q: bool = True
    """Choose the next action with the online network, and value it with the target network."""
    dueling: bool = False
    """Learn a state value and advantages, and add them."""
    huber_delta: PositiveReward | None = None
    """The error beyond which the loss is linear, or None for the squared error."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        return QModel(self.networks(spec)(spec.n_joint + self.dueling, key), spec.branches)

    def q_values(self, model: QModel, obs: Obs) -> Float[Array, "batch actions"]:
        outputs = model.q(obs.value)
        return duel(outputs) if self.dueling else outputs

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        next_q = self.q_values(target, batch.next_obs)
        to_choose = self.q_values(model, batch.next_obs) if self.double_q else next_q
        next_legal = legal_joint(model.branches, batch.next_obs.mask)
        y = q_learning_target(batch.reward, batch.discount, next_q, to_choose, next_legal)
        q = chosen(self.q_values(model, batch.obs), to_joint(model.branches, batch.action))
        error = jax.lax.stop_gradient(y) - q
        return huber(error, self.huber_delta), jnp.abs(error)


@final
class DQN(DeepQ):
    about: ClassVar = About("dqn", "value", "Mnih et al. 2015", DISCRETE)
