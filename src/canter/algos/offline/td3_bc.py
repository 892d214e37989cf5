"""TD3+BC: Fujimoto and Gu 2021, "A Minimalist Approach to Offline Reinforcement Learning"."""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.control.learner import q_values
from canter.algos.control.td3 import TwinDelayed
from canter.algos.offline.source import Offline
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.options import NonNegative
from canter.core.schedule import ScheduledAmount, constant, linear
from canter.maths.returns import Transition


@final
class TD3BC(Offline, TwinDelayed):
    about: ClassVar = About(
        "td3_bc", "offline", "Fujimoto and Gu 2021", ("continuous",), needs=("data",)
    )

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    action_noise: ScheduledAmount = constant(0.1)
    output_penalty: NonNegative = 0.0  # the logged actions already hold the outputs in place
    q_weight: NonNegative = 2.5
    """The paper's α: the weight of the normalised value, beside 1 for staying near the data."""

    def actor_loss(self, state: Training, batch: Transition, action: Array) -> Float[Array, ""]:
        """Equations 3 and 5."""
        q = q_values(state.model.critics[:1], batch.obs, action)
        weight = self.q_weight / jax.lax.stop_gradient(jnp.abs(q).mean() + 1e-8)
        return -weight * q.mean() + ((action - batch.action) ** 2).mean()
