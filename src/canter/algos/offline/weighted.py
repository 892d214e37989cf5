"""A Gaussian policy that clones the data, with a weight on each logged action."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.offline.source import Offline
from canter.algos.training import Training
from canter.core.agent import Decision
from canter.core.experience import Obs
from canter.core.schedule import Clock
from canter.maths.averages import TINY
from canter.maths.distributions import Gaussian
from canter.maths.returns import Transition

# Data from a deterministic policy would otherwise shrink the spread, and swell the loss, for ever.
SMALLEST_LOG_STD = -5.0
TEMPERATURE = 0.6  # by default, in deviations of a batch's advantages


def advantage_weights(
    advantage: Float[Array, " batch"], temperature: float | None, largest: float
) -> Float[Array, " batch"]:
    """exp(advantage / temperature), up to `largest`."""
    scale = TEMPERATURE * advantage.std() + TINY if temperature is None else temperature
    return jnp.minimum(jnp.exp(advantage / scale), largest)


class WeightedCloning(Offline):
    """Its model has an `actor` for the mean, and a `log_std` that is the same in every state."""

    def policy(self, model: Any, obs: Obs) -> Gaussian:
        mean = jnp.tanh(model.actor(obs.value))
        return Gaussian(mean, jnp.broadcast_to(model.log_std, mean.shape))

    def best_action(self, model: Any, obs: Obs) -> Array:
        return self.policy(model, obs).best()

    def sample(self, model: Any, obs: Obs, key: PRNGKeyArray, *samples: int) -> Array:
        mean, log_std = self.policy(model, obs)
        many = Gaussian(jnp.broadcast_to(mean, (*samples, *mean.shape)), log_std)
        return jnp.clip(many.sample(key), -1, 1)

    def act(
        self, model: Any, memory: None, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        return Decision(self.sample(model, obs, key) if explore else self.best_action(model, obs))

    def clone(
        self,
        state: Training,
        batch: Transition,
        weight: Float[Array, " batch"],
        rate: Any,
        **adam: Any,
    ) -> tuple[Training, dict[str, Array]]:
        def loss(model: Any) -> tuple[Array, None]:
            return -(weight * self.policy(model, batch.obs).log_prob(batch.action)).mean(), None

        state, policy_loss, _ = state.descend(loss, rate, "actor", "log_std", **adam)
        log_std = jnp.maximum(state.model.log_std, SMALLEST_LOG_STD)
        state = state._replace(model=state.model._replace(log_std=log_std))
        return state, {"loss/policy": policy_loss, "policy/weight": weight.mean()}
