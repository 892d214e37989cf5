"""IQL: Kostrikov, Nair and Levine 2022, "Offline Reinforcement Learning with Implicit Q-Learning".

No critic is ever asked about an action outside the data.
"""

from typing import Annotated, ClassVar, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.control.learner import ControlLearner, Critics, Noise, q_values
from canter.algos.offline.weighted import WeightedCloning, advantage_weights
from canter.algos.training import Training
from canter.core.agent import About, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Real
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.losses import expectile
from canter.maths.returns import n_step
from canter.nets.network import Network


class IqlModel(NamedTuple):
    actor: Network
    log_std: Float[Array, " action_size"]
    critics: Critics
    state_value: Network
    cost_critics: Critics = ()


@final
class IQL(WeightedCloning, ControlLearner):
    about: ClassVar = About(
        "iql", "offline", "Kostrikov et al. 2022", ("continuous",), needs=("data",)
    )

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    expectile: Annotated[Real, Field(gt=0, lt=1)] = 0.7
    """The paper's τ: from the value of the data's mean action (0.5) to that of its best (1)."""
    advantage_temperature: PositiveReward | None = None
    """An action's weight is exp(advantage / this), the paper's 1 / β. None follows their spread."""
    max_weight: Positive = 100.0
    """The largest weight of an action."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> IqlModel:
        network, size = self.networks(spec), spec.action_size
        actor_key, value_key, *critic_keys = jax.random.split(key, 4)
        critics = self.new_critics(spec, critic_keys)
        state_value = self.critic_networks(spec)(1, value_key)
        return IqlModel(network(size, actor_key), jnp.zeros(size), critics, state_value)

    def value(self, model: IqlModel, memory: Noise, obs: Obs) -> Float[Array, " batch"]:
        return model.state_value(obs.value)[..., 0]

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = n_step(window, self.gamma)
        q = q_values(state.target.critics, batch.obs, batch.action).min(0)

        # Equation 5: V is an upper expectile of Q over the data's actions.
        def value_loss(model: IqlModel) -> tuple[Array, None]:
            return expectile(q - self.value(model, None, batch.obs), self.expectile).mean(), None

        state, v_loss, _ = self.descend(state, value_loss, clock, "state_value")

        # Equation 7: the policy clones the actions that beat V.
        advantage = q - self.value(state.model, None, batch.obs)
        weight = advantage_weights(advantage, self.advantage_temperature, self.max_weight)
        state, cloned = self.clone(
            state, batch, weight, self.learning_rate(clock), eps=self.adam_eps
        )

        # Equation 6: Q bootstraps from V.
        next_value = self.value(state.model, None, batch.next_obs)
        state, metrics, priorities = self.fit_critics(state, batch, next_value, None, clock)
        return Update(state.follow(self.tau), metrics | cloned | {"loss/value": v_loss}, priorities)
