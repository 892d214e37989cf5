"""Rainbow: Hessel et al. 2018, "Rainbow: Combining Improvements in Deep Reinforcement Learning".

It is C51 with double Q-learning, dueling heads, three-step returns and prioritised replay. Noisy
weights explore in the place of ε, and evaluation goes without the noise.
"""

from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
from jaxtyping import PRNGKeyArray

from canter.algos.value.c51 import C51
from canter.algos.value.dqn import QLosses, QModel
from canter.core.algorithm import About
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share
from canter.core.schedule import ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.choices import Values
from canter.nets.noise import Scales, add_weight_noise, initial_noise_scales


class NoisyQModel(QModel):
    noise_scales: Scales

    def sample(self, key: PRNGKeyArray) -> Self:
        return replace(self, q=add_weight_noise(self.q, self.noise_scales, key))


class Rainbow(C51):
    about: ClassVar = About("rainbow", "value", "Hessel et al. 2018", DISCRETE)

    double_q: bool = True
    dueling: bool = True
    prioritized_replay: bool = True
    priority_alpha: Share = 0.5
    epsilon: ScheduledShare = constant(0.0)
    noise_init: NonNegative = 0.5
    """The paper's σ₀: the initial scale of the noise on the last two layers, times √inputs."""

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        online_key, target_key = jax.random.split(key)
        return super().loss(model.sample(online_key), target.sample(target_key), window, key)

    def build(self, spec: Spec, key: PRNGKeyArray) -> NoisyQModel:
        q = super().build(spec, key).q
        return NoisyQModel(q, spec.branches, initial_noise_scales(q, self.noise_init))

    def exploring_values(self, model: NoisyQModel, obs: Obs, key: PRNGKeyArray) -> Values:
        """Each environment has its own noise."""
        keys = jax.random.split(key, obs.rows)
        return jax.vmap(lambda obs, key: self.q_values(model.sample(key), obs))(obs, keys)
