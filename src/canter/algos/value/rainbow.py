"""Rainbow: Hessel et al. 2018, "Rainbow: Combining Improvements in Deep Reinforcement Learning".

C51 with double Q, dueling, three-step returns and priorities. Noisy weights explore in place of ε,
and evaluation goes without the noise.
"""

from dataclasses import replace
from typing import ClassVar, final

import jax
from jaxtyping import Array, PRNGKeyArray

from canter.algos.value.c51 import AtomLearner
from canter.algos.value.learner import Fit, QModel
from canter.core.agent import About
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share
from canter.core.schedule import ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.nets.noise import first_scales, perturbed


def noisy(model: QModel, key: PRNGKeyArray) -> QModel:
    return replace(model, q=perturbed(model.q, model.auxiliary, key))


@final
class Rainbow(AtomLearner):
    about: ClassVar = About("rainbow", "value", "Hessel et al. 2018", DISCRETE)

    double_q: bool = True
    dueling: bool = True
    prioritized_replay: bool = True
    priority_alpha: Share = 0.5
    epsilon: ScheduledShare = constant(0.0)
    noise_init: NonNegative = 0.5
    """The paper's σ₀: the first scale of the noise on the last two layers, times √inputs."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        model = super().build(spec, key)
        return replace(model, auxiliary=first_scales(model.q, self.noise_init))

    def exploring_values(self, model: QModel, obs: Obs, key: PRNGKeyArray) -> Array:
        """Each copy has its own noise."""

        def of_one(obs: Obs, key: PRNGKeyArray) -> Array:
            return self.q_values(noisy(model, key), obs)

        return jax.vmap(of_one)(obs, jax.random.split(key, obs.rows))

    def fit(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> Fit:
        own_key, target_key = jax.random.split(key)
        return super().fit(noisy(model, own_key), noisy(target, target_key), window, key)
