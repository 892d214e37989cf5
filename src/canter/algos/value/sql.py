"""Soft Q-learning: Haarnoja et al. 2017, "Reinforcement Learning with Deep Energy-Based Policies".

For discrete actions the paper's integrals are sums, and its sampling network is not needed.
"""

from typing import Any, ClassVar, final

import jax.numpy as jnp

from canter.algos.value.learner import QModel
from canter.algos.value.soft import COLDEST, SoftLearner
from canter.core.agent import About
from canter.core.spec import DISCRETE
from canter.core.units import NonNegativeReward, Normalized


@final
class SQL(SoftLearner):
    about: ClassVar = About("sql", "value", "Haarnoja et al. 2017", DISCRETE)

    ent_coef: NonNegativeReward = Normalized(0.005)
    """The temperature: what a nat of entropy is worth, in reward."""

    def temperature(self, model: QModel) -> Any:
        return jnp.maximum(self.ent_coef, COLDEST)
