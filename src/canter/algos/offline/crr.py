"""CRR: Wang et al. 2020, "Critic Regularized Regression".

The paper's critic is distributional and its policy a mixture. Here they are twin critics and one
Gaussian, as in OmniSafe.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.critics import (
    CRITIC_MODEL_OPTIONS,
    CriticOptions,
    Critics,
    Optimizer,
    cost_q,
    q_values,
    regress_critics,
    update_cost_critics,
)
from canter.algos.actor_critic.networks import Feedforward
from canter.algos.common.constraints import Constraint
from canter.algos.common.train_state import TrainState
from canter.algos.offline.weighted import WeightedCloning, advantage_weights
from canter.core.algorithm import About, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.core.units import PositiveReward
from canter.maths.returns import n_step
from canter.nets.network import Network


class CRRModel(NamedTuple):
    actor: Network
    log_std: Float[Array, " action_size"]
    critics: Critics
    cost_critics: Critics


class CRR(WeightedCloning, CriticOptions):
    about: ClassVar = About("crr", "offline", "Wang et al. 2020", ("continuous",), needs=("data",))
    model_options: ClassVar = CRITIC_MODEL_OPTIONS

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    weighting: Literal["exp", "binary"] = "exp"
    """Weigh an action by exp(advantage / temperature), or keep it if its advantage is positive."""
    advantage_temperature: PositiveReward | None = None
    """The paper's β: an action's weight is exp(advantage / this). None follows their spread."""
    max_weight: Positive = 20.0
    """The largest weight of an action."""
    n_action_samples: Size = 4
    """Actions of the policy, whose mean value an advantage is measured from."""

    @property
    def constraint(self) -> Constraint:
        return Constraint()

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, (next_key, sample_key) = n_step(window, self.gamma), jax.random.split(key)
        next_action = self.sample(state.model, batch.next_obs, next_key)
        next_q = q_values(state.target.critics, batch.next_obs, next_action).min(0)
        y, optimizer = batch.reward + batch.discount * next_q, Optimizer(self)
        state, metrics, td_errors = regress_critics(optimizer, state, batch, y, clock)
        state, cost_metrics = update_cost_critics(optimizer, state, batch, next_action, clock)

        # Equations 2 to 4: clone the actions that the critic prefers to the policy's own.
        model, obs = state.model, batch.obs
        sampled = self.sample(model, obs, sample_key, self.n_action_samples)
        actions = jnp.concatenate([batch.action[None], sampled])
        q = q_values(model.critics, obs, actions).min(0)
        values = self.constraint.objective(q, cost_q(model, obs, actions), state.multiplier)
        advantage = values[0] - values[1:].mean(0)
        if self.weighting == "binary":
            weight = (advantage > 0).astype(jnp.float32)
        else:
            weight = advantage_weights(advantage, self.advantage_temperature, self.max_weight)
        rate = self.learning_rate(clock)
        state, actor_metrics = self.update_actor(state, batch, weight, rate, eps=self.adam_eps)
        return Update(
            state.polyak_update(self.tau), metrics | cost_metrics | actor_metrics, td_errors
        )

    def phases(self) -> tuple[Phase, ...]:
        learning = Phase("learn", self.update, Logged(self.batch_size, self.return_steps))
        return *self.constraint.phases(), learning

    def build(self, spec: Spec, key: PRNGKeyArray) -> CRRModel:
        networks, (actor_key, *critic_keys) = Feedforward(self), jax.random.split(key, 3)
        return CRRModel(
            networks.actor(spec, spec.action_size, actor_key),
            jnp.zeros(spec.action_size),
            networks.critics(spec, critic_keys),
            networks.cost_critics(spec, key),
        )

    def init(self, model: CRRModel) -> TrainState:
        return TrainState.of(
            model, ("critics", "cost_critics"), self.constraint.initial_multiplier()
        )

    def value(self, model: CRRModel, memory: None, obs: Obs) -> Float[Array, " batch"]:
        return q_values(model.critics, obs, self.policy(model, obs).mean).min(0)
