"""CRR: Wang et al. 2020, "Critic Regularized Regression".

The paper's critic is distributional and its policy a mixture. Here they are twin critics and one
Gaussian, as in OmniSafe.
"""

from typing import ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.learner import ControlLearner, Critics, PerAction, q_values
from canter.algos.offline.weighted import WeightedCloning, advantage_weights
from canter.algos.training import Training
from canter.core.agent import About, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.returns import n_step
from canter.nets.network import Network


class CrrModel(NamedTuple):
    actor: Network
    log_std: Float[Array, " action_size"]
    critics: Critics
    cost_critics: Critics


class CriticRegularized(WeightedCloning, ControlLearner):
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    weighting: Literal["exp", "binary"] = "exp"
    """Weigh an action by exp(advantage / temperature), or keep it if its advantage is positive."""
    advantage_temperature: PositiveReward | None = None
    """The paper's β: an action's weight is exp(advantage / this). None follows their spread."""
    max_weight: Positive = 20.0
    """The largest weight of an action."""
    n_action_samples: Size = 4
    """Actions of the policy, whose mean value an advantage is measured from."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> CrrModel:
        actor_key, *critic_keys = jax.random.split(key, 3)
        return CrrModel(
            self.networks(spec)(spec.action_size, actor_key),
            jnp.zeros(spec.action_size),
            self.new_critics(spec, critic_keys),
            self.new_cost_critics(spec, key),
        )

    def objective(self, state: Training, obs: Obs, action: Array) -> PerAction:
        """What an action's advantage is measured in."""
        return q_values(state.model.critics, obs, action).min(0)

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, (next_key, sample_key) = n_step(window, self.gamma), jax.random.split(key)
        next_action = self.sample(state.model, batch.next_obs, next_key)
        next_value = q_values(state.target.critics, batch.next_obs, next_action).min(0)
        state, metrics, priorities = self.fit_critics(state, batch, next_value, next_action, clock)

        # Equations 2 to 4: clone the actions that the critic prefers to the policy's own.
        own = self.sample(state.model, batch.obs, sample_key, self.n_action_samples)
        values = self.objective(state, batch.obs, jnp.concatenate([batch.action[None], own]))
        advantage = values[0] - values[1:].mean(0)
        if self.weighting == "binary":
            weight = (advantage > 0).astype(jnp.float32)
        else:
            weight = advantage_weights(advantage, self.advantage_temperature, self.max_weight)
        state, cloned = self.clone(
            state, batch, weight, self.learning_rate(clock), eps=self.adam_eps
        )
        return Update(state.follow(self.tau), metrics | cloned, priorities)


@final
class CRR(CriticRegularized):
    about: ClassVar = About("crr", "offline", "Wang et al. 2020", ("continuous",), needs=("data",))
