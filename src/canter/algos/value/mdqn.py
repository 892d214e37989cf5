"""M-DQN: Vieillard, Pietquin and Geist 2020, "Munchausen Reinforcement Learning".

It is soft Q-learning whose reward includes the scaled log-probability of the action. That widens
the gaps between actions by 1 / (1 − α). It explores ε-greedily, as in the paper.
"""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.value.dqn import QModel
from canter.algos.value.sql import SQL
from canter.core.algorithm import About
from canter.core.experience import Obs
from canter.core.options import Share
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized
from canter.maths.choices import Values


class MDQN(SQL):
    about: ClassVar = About("mdqn", "value", "Vieillard, Pietquin and Geist 2020", DISCRETE)

    ent_coef: NonNegativeReward = Normalized(0.003)
    """The temperature τ."""
    munchausen_coef: Share = 0.9
    """The paper's α: the share of τ ln π that is added to the reward."""
    munchausen_clip: NonNegativeReward = Normalized(0.1)
    """How far below zero τ ln π may go."""

    def shaped_reward(self, reward: Array, scaled_log_prob: Array) -> Array:
        """This adds the Munchausen term of equation 2."""
        return reward + self.munchausen_coef * jnp.maximum(scaled_log_prob, -self.munchausen_clip)

    def exploring_values(self, model: QModel, obs: Obs, key: PRNGKeyArray) -> Values:
        return self.q_values(model, obs)
