"""IQN: Dabney et al. 2018, "Implicit Quantile Networks for Distributional Reinforcement Learning".

The network gives the return's quantile at any level. The level's embedding multiplies the last
hidden layer. Acting averages over evenly spaced levels, where the paper draws them.
"""

from typing import ClassVar, Literal, Self, final

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import model_validator

from canter.algos.value.learner import OnlineQ, QLearner, QModel
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.options import Real, Size
from canter.core.spec import DISCRETE, Spec
from canter.core.units import Normalized, PositiveReward
from canter.maths.branches import to_joint
from canter.maths.choices import Draws, chosen
from canter.maths.losses import midpoints, quantile_huber
from canter.maths.returns import Transition
from canter.nets.layers import Linear
from canter.nets.network import Network

COSINES = 64
ACTING_LEVELS = 32

Levels = Float[Array, "*batch levels"]
Risk = Literal["neutral", "cvar", "wang", "cpw", "pow"]


def distorted(levels: Levels, risk: Risk, eta: float) -> Levels:
    """The paper's β(τ), section 3.1."""
    match risk:
        case "cvar":
            return eta * levels
        case "wang":
            return ndtr(ndtri(levels) + eta)
        case "cpw":
            return levels**eta / (levels**eta + (1 - levels) ** eta) ** (1 / eta)
        case "pow":
            power = 1 / (1 + jnp.abs(eta))
            return jnp.where(eta >= 0, levels**power, 1 - (1 - levels) ** power)
    return levels


def embedded(embedding: Linear, levels: Levels) -> Float[Array, "*batch levels width"]:
    """Equation 4."""
    return jax.nn.relu(embedding(jnp.cos(jnp.pi * jnp.arange(COSINES) * levels[..., None])))


def quantiles_at(
    levels: Levels, network: Network, embedding: Linear, obs: Obs
) -> Float[Array, "batch levels actions"]:
    return network.output(network.features(obs.value)[:, None] * embedded(embedding, levels))


@final
class IQN(OnlineQ, QLearner):
    about: ClassVar = About("iqn", "value", "Dabney et al. 2018", DISCRETE)
    acting_options: ClassVar = (*QLearner.acting_options, "risk", "risk_level")

    n_quantiles: Size = 8
    """Levels drawn for each prediction, and for each target."""
    double_q: bool = False
    """Choose the next action with the online network, and value it with the target network."""
    huber_delta: PositiveReward = Normalized(0.2)
    """The paper's κ. Where returns spread less than this, the quantiles turn into expectiles."""
    risk: Risk = "neutral"
    """The measure of the return that actions maximise, in acting and in the targets."""
    risk_level: Real = 0.25
    """The paper's η. "cvar" averages this worst share; "wang" and "pow" shun risk below 0."""

    @model_validator(mode="after")
    def _check_risk(self) -> Self:
        if self.risk in ("cvar", "cpw") and not 0 < self.risk_level <= 1:
            raise ValueError(f'risk="{self.risk}" needs a risk_level above 0 and at most 1.')
        return self

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        network_key, embedding_key = jax.random.split(key)
        network = self.networks(spec)(spec.n_joint, network_key)
        return QModel(network, spec.branches, Linear(COSINES, network.width, embedding_key))

    def _mean_over(self, levels: Levels, model: QModel, obs: Obs) -> Array:
        # The output layer is linear, so the mean can be taken before it.
        mean_embedding = embedded(model.auxiliary, levels).mean(0)
        return model.q.output(model.q.features(obs.value) * mean_embedding)

    def q_values(self, model: QModel, obs: Obs) -> Float[Array, "batch actions"]:
        levels = distorted(midpoints(ACTING_LEVELS), self.risk, self.risk_level)
        return self._mean_over(levels, model, obs)

    def value(self, model: QModel, memory: Draws | None, obs: Obs) -> Float[Array, " batch"]:
        return chosen(self._mean_over(midpoints(ACTING_LEVELS), model, obs), self.best(model, obs))

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        """Equations 2 and 3."""
        levels, next_levels = jax.random.uniform(key, (2, len(batch.reward), self.n_quantiles))
        best = self.best(model if self.double_q else target, batch.next_obs)
        following = quantiles_at(next_levels, target.q, target.auxiliary, batch.next_obs)
        y = batch.reward[:, None] + batch.discount[:, None] * chosen(following, best[:, None])
        action = to_joint(model.branches, batch.action)
        z = chosen(quantiles_at(levels, model.q, model.auxiliary, batch.obs), action[:, None])
        return quantile_huber(z, y, self.huber_delta, levels), jnp.abs((y - z).mean(-1))
