"""M-DQN: Vieillard, Pietquin and Geist 2020, "Munchausen Reinforcement Learning".

Soft Q-learning whose reward includes the scaled log-probability of the action. That widens the gaps
between actions by 1 / (1 − α). It explores ε-greedily, as in the paper.
"""

from typing import Any, ClassVar, final

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.value.learner import QModel
from canter.algos.value.soft import COLDEST, SoftLearner
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.options import Share
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized


@final
class MDQN(SoftLearner):
    about: ClassVar = About("mdqn", "value", "Vieillard, Pietquin and Geist 2020", DISCRETE)

    ent_coef: NonNegativeReward = Normalized(0.003)
    """The temperature τ."""
    munchausen_coef: Share = 0.9
    """The paper's α: the share of τ ln π that is added to the reward."""
    munchausen_clip: NonNegativeReward = Normalized(0.1)
    """How far below zero τ ln π may go."""

    def temperature(self, model: QModel) -> Any:
        return jnp.maximum(self.ent_coef, COLDEST)

    def bonus(self, scaled_log_prob: Array) -> Array:
        """Equation 2."""
        return self.munchausen_coef * jnp.maximum(scaled_log_prob, -self.munchausen_clip)

    def exploring_values(self, model: QModel, obs: Obs, key: PRNGKeyArray) -> Array:
        return self.q_values(model, obs)
