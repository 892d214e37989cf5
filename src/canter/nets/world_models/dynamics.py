"""An ensemble of probabilistic models of one step (Chua et al. 2018; Janner et al. 2019).

It works on an observation's features, with discrete parts one-hot. The first axis is the member.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.maths.averages import Moments
from canter.maths.distributions import Gaussian
from canter.nets.network import Network

LOG_STD_RANGE = (-5.0, 0.25)  # in standard units

States = Float[Array, "members batch features"]
PerRow = Float[Array, "members batch"]


class Imagined(NamedTuple):
    state: States
    reward: PerRow
    goes_on: PerRow  # the chance that the step does not terminate


class Dynamics(eqx.Module):
    members: Network  # stacked
    outcomes: Moments  # of the change in the features, and the reward
    extremes: Float[Array, "2 outcomes"]

    @classmethod
    def of(
        cls, features: int, actions: int, widths: tuple[int, ...], count: int, key: PRNGKeyArray
    ) -> Self:
        def member(key: PRNGKeyArray) -> Network:
            space, outputs = spaces.Box(-1, 1, (features,)), 2 * (features + 1) + 1
            return Network(space, widths, outputs, key, activation="silu", action_inputs=actions)

        members = jax.vmap(member)(jax.random.split(key, count))
        return cls(members, Moments.empty((features + 1,)), jnp.zeros((2, features + 1)))

    def after_seeing(self, outcome: Float[Array, "members batch outcomes"]) -> Self:
        known = jnp.concatenate([self.extremes, outcome.reshape(-1, outcome.shape[-1])])
        extremes = jnp.stack([known.min(0), known.max(0)])
        return replace(self, outcomes=self.outcomes.add(outcome), extremes=extremes)

    def _predict(self, state: States, action: Array) -> tuple[Gaussian, PerRow]:
        """Return the outcome in standard units, and the logit of going on."""
        outputs = jax.vmap(Network.__call__)(self.members, state, action)
        mean, log_std = jnp.split(outputs[..., :-1], 2, axis=-1)
        low, high = LOG_STD_RANGE
        return Gaussian(mean, low + (high - low) * jax.nn.sigmoid(log_std)), outputs[..., -1]

    def _units(self) -> tuple[Array, Array]:
        return jax.lax.stop_gradient((self.outcomes.mean, jnp.sqrt(self.outcomes.variance + 1e-8)))

    def step(self, state: States, action: Array, noise: Array) -> Imagined:
        """`noise` is standard normal, with an entry for each feature and one for the reward."""
        (predicted, logit), (mean, deviation) = self._predict(state, action), self._units()
        score = predicted.mean + jnp.exp(predicted.log_std) * noise
        # Not far beyond any that was seen, so that a path that leaves the data cannot overflow.
        lowest, highest = self.extremes
        outcome = jnp.clip(mean + deviation * score, lowest - deviation, highest + deviation)
        return Imagined(state + outcome[..., :-1], outcome[..., -1], jax.nn.sigmoid(logit))

    def loss(
        self, state: States, action: Array, outcome: Array, terminated: Bool[Array, "members batch"]
    ) -> Float[Array, ""]:
        """Return the negative log-likelihood, with each term weighted by its deviation.

        Unweighted, a member neglects what it predicts badly (Seitzer et al. 2022, β = 0.5).
        """
        (predicted, logit), (mean, deviation) = self._predict(state, action), self._units()
        error = ((outcome - mean) / deviation - predicted.mean) * jnp.exp(-predicted.log_std)
        weight = jax.lax.stop_gradient(jnp.exp(predicted.log_std))
        ending = jax.nn.softplus(jnp.where(terminated, logit, -logit))
        return ((weight * (0.5 * error**2 + predicted.log_std)).sum(-1) + ending).mean()
