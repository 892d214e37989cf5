"""SAC on a data set, with one more loss for its critics. CQL and EDAC each give that loss."""

from abc import abstractmethod
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.critics import CRITIC_MODEL_OPTIONS, CriticOptions, Critics, q_values
from canter.algos.actor_critic.sac import SAC, SACModel, SACOptions
from canter.algos.common.asymmetric import AsymmetricOptions
from canter.algos.common.offline import OfflineForm
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Logged, Metrics, Phase, Update
from canter.core.experience import Window
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition, n_step


class OfflineSAC(OfflineForm, SACOptions, CriticOptions, AsymmetricOptions):
    online_class: ClassVar = SAC
    model_options: ClassVar = (*CRITIC_MODEL_OPTIONS, "n_critics", "distribution")

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)

    @abstractmethod
    def critic_penalty(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        """Return the further loss of `critics`, whose values of the logged actions are `q`."""

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        sac, batch = self.online, n_step(window, self.gamma)
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape))
        critic_key, actor_key = jax.random.fold_in(key, 1), jax.random.fold_in(key, 2)
        sampled = sac.sample_action(state.model, batch.next_obs, next_noise)
        y = batch.reward + batch.discount * sac.soft_value(
            state, batch.next_obs, sampled, critic_key
        )

        def critic_loss(model: SACModel) -> tuple[Array, tuple[Array, Metrics]]:
            q = q_values(model.critics, batch.obs, batch.action)
            td_loss = squared_td_loss(q, y, batch.weight)
            penalty, metrics = self.critic_penalty(state, batch, critic_key, model.critics, q)
            return td_loss + penalty, (jnp.abs(q - y).mean(0), {"loss/q": td_loss} | metrics)

        stepped, _, (td_errors, metrics) = sac.optimizer.step(state, critic_loss, clock, "critics")
        stepped, actor_metrics = sac.update_actor(stepped, batch.obs, noise, actor_key, clock)
        return Update(stepped.polyak_update(self.tau), metrics | actor_metrics, td_errors)

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, self.return_steps)),)
