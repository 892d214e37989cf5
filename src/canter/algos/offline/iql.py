"""IQL: Kostrikov, Nair and Levine 2022, "Offline Reinforcement Learning with Implicit Q-Learning".

No critic is ever asked about an action outside the data.
"""

from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.actor_critic.critics import (
    CRITIC_MODEL_OPTIONS,
    CriticOptions,
    Critics,
    Optimizer,
    q_values,
    regress_critics,
)
from canter.algos.actor_critic.networks import Feedforward
from canter.algos.common.train_state import TrainState
from canter.algos.offline.weighted import WeightedCloning, advantage_weights
from canter.core.algorithm import About, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Real
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.losses import expectile
from canter.maths.returns import n_step
from canter.nets.network import Network


class IQLModel(NamedTuple):
    actor: Network
    log_std: Float[Array, " action_size"]
    critics: Critics
    state_value: Network


class IQL(WeightedCloning, CriticOptions):
    about: ClassVar = About(
        "iql", "offline", "Kostrikov et al. 2022", ("continuous",), needs=("data",)
    )
    model_options: ClassVar = CRITIC_MODEL_OPTIONS

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    expectile: Annotated[Real, Field(gt=0, lt=1)] = 0.7
    """The paper's τ: from the value of the data's mean action (0.5) to that of its best (1)."""
    advantage_temperature: PositiveReward | None = None
    """An action's weight is exp(advantage / this), the paper's 1 / β. None follows their spread."""
    max_weight: Positive = 100.0
    """The largest weight of an action."""

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, optimizer = n_step(window, self.gamma), Optimizer(self)
        q = q_values(state.target.critics, batch.obs, batch.action).min(0)

        # Equation 5: V is an upper expectile of Q over the data's actions.
        def state_value_loss(model: IQLModel) -> tuple[Array, None]:
            return expectile(q - self.value(model, None, batch.obs), self.expectile).mean(), None

        state, v_loss, _ = optimizer.step(state, state_value_loss, clock, "state_value")

        # Equation 7: the policy clones the actions that beat V.
        advantage = q - self.value(state.model, None, batch.obs)
        weight = advantage_weights(advantage, self.advantage_temperature, self.max_weight)
        rate = self.learning_rate(clock)
        state, actor_metrics = self.update_actor(state, batch, weight, rate, eps=self.adam_eps)

        # Equation 6: Q bootstraps from V.
        y = batch.reward + batch.discount * self.value(state.model, None, batch.next_obs)
        state, metrics, td_errors = regress_critics(optimizer, state, batch, y, clock)
        metrics |= actor_metrics | {"loss/value": v_loss}
        return Update(state.polyak_update(self.tau), metrics, td_errors)

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, self.return_steps)),)

    def build(self, spec: Spec, key: PRNGKeyArray) -> IQLModel:
        networks, size = Feedforward(self), spec.action_size
        actor_key, value_key, *critic_keys = jax.random.split(key, 4)
        (state_value,) = networks.critics(spec, [value_key], action_inputs=0)
        actor, critics = networks.actor(spec, size, actor_key), networks.critics(spec, critic_keys)
        return IQLModel(actor, jnp.zeros(size), critics, state_value)

    def init(self, model: IQLModel) -> TrainState:
        return TrainState.of(model, ("critics",))

    def value(self, model: IQLModel, memory: None, obs: Obs) -> Float[Array, " batch"]:
        return model.state_value(obs.value)[..., 0]
