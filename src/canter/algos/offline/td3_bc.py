"""TD3+BC: Fujimoto and Gu 2021, "A Minimalist Approach to Offline Reinforcement Learning"."""

from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.critics import CRITIC_MODEL_OPTIONS, CriticOptions, delayed, q_values
from canter.algos.actor_critic.deterministic import DeterministicModel, update_actor_and_targets
from canter.algos.actor_critic.td3 import TD3, TD3Options
from canter.algos.common.asymmetric import AsymmetricOptions
from canter.algos.common.offline import OfflineForm
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Logged, Phase, Update
from canter.core.experience import Window
from canter.core.options import NonNegative
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.maths.returns import n_step


class TD3BC(OfflineForm, TD3Options, CriticOptions, AsymmetricOptions):
    about: ClassVar = About(
        "td3_bc", "offline", "Fujimoto and Gu 2021", ("continuous",), needs=("data",)
    )
    online_class: ClassVar = TD3
    acting_options: ClassVar = TD3.acting_options
    model_options: ClassVar = CRITIC_MODEL_OPTIONS

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    action_noise: ScheduledAmount = constant(0.1)
    output_penalty: NonNegative = 0.0  # the logged actions already hold the outputs in place
    q_weight: NonNegative = 2.5
    """The paper's α: the weight of the normalised value, beside 1 for behaviour cloning."""

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        td3, batch = self.online, n_step(window, self.gamma)
        state, metrics, td_errors = td3.update_critics(state, batch, key, clock)

        def objective(model: DeterministicModel, action: Array) -> Array:
            """These are equations 3 and 5."""
            q = q_values(model.critics[:1], batch.obs, action)
            weight = self.q_weight / jax.lax.stop_gradient(jnp.abs(q).mean() + 1e-8)
            return weight * q.mean() - ((action - batch.action) ** 2).mean()

        step = partial(update_actor_and_targets, td3, state, batch.obs, objective, clock)
        state, actor_metrics = delayed(state, self.policy_delay, step)
        return Update(state, metrics | actor_metrics, td_errors)

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, self.return_steps)),)
