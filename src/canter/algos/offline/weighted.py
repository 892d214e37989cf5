"""The base of the algorithms whose Gaussian policy clones the data, weighting each action."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.offline import Offline
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Decision, Metrics
from canter.core.experience import Obs
from canter.core.schedule import Clock
from canter.maths.averages import TINY
from canter.maths.distributions import Gaussian
from canter.maths.returns import Transition

# Data from a deterministic policy would otherwise shrink the spread, and swell the loss, for ever.
SMALLEST_LOG_STD = -5.0
TEMPERATURE = 0.6  # by default, in standard deviations of a batch's advantages


def advantage_weights(
    advantage: Float[Array, " batch"], temperature: float | None, largest: float
) -> Float[Array, " batch"]:
    """Return exp(advantage / temperature), up to `largest`."""
    scale = TEMPERATURE * advantage.std() + TINY if temperature is None else temperature
    return jnp.minimum(jnp.exp(advantage / scale), largest)


class WeightedCloning(Offline):
    """Its model has an `actor` for the mean, and a `log_std` that is the same in every state."""

    def policy(self, model: Any, obs: Obs) -> Gaussian:
        mean = jnp.tanh(model.actor(obs.value))
        return Gaussian(mean, jnp.broadcast_to(model.log_std, mean.shape))

    def sample(self, model: Any, obs: Obs, key: PRNGKeyArray, *samples: int) -> Array:
        mean, log_std = self.policy(model, obs)
        many = Gaussian(jnp.broadcast_to(mean, (*samples, *mean.shape)), log_std)
        return jnp.clip(many.sample(key), -1, 1)

    def act(
        self, model: Any, memory: None, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        return Decision(self.sample(model, obs, key) if explore else self.policy(model, obs).mean)

    def update_actor(
        self,
        state: TrainState,
        batch: Transition,
        weight: Float[Array, " batch"],
        rate: Any,
        **adam: Any,
    ) -> tuple[TrainState, Metrics]:
        """Take one step on the weighted negative log-likelihood of the logged actions."""

        def loss(model: Any) -> tuple[Array, None]:
            return -(weight * self.policy(model, batch.obs).log_prob(batch.action)).mean(), None

        state, value, _ = state.gradient_step(loss, rate, "actor", "log_std", **adam)
        state = state.with_parts(log_std=jnp.maximum(state.model.log_std, SMALLEST_LOG_STD))
        return state, {"loss/policy": value, "policy/weight": weight.mean()}
