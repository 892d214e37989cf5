"""IQN: Dabney et al. 2018, "Implicit Quantile Networks for Distributional Reinforcement Learning".

The network gives the return's quantile at any level τ. The level's embedding multiplies the last
hidden layer. Acting averages over evenly spaced levels, where the paper samples them.
"""

from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import model_validator

from canter.algos.common.networks import new_network
from canter.algos.value.dqn import DQN, PerTransition, QLearningOptions, QModel
from canter.algos.value.qrdqn import QuantileOptions
from canter.core.algorithm import About
from canter.core.experience import Obs
from canter.core.options import Real, Size
from canter.core.spec import DISCRETE, Spec
from canter.maths.branches import to_joint
from canter.maths.choices import Values, gather
from canter.maths.losses import midpoints, quantile_huber
from canter.maths.returns import Transition
from canter.nets.layers import Linear

COSINES = 64
ACTING_LEVELS = 32

Levels = Float[Array, "*batch levels"]
Risk = Literal["neutral", "cvar", "wang", "cpw", "pow"]


class ImplicitQuantileModel(QModel):
    embedding: Linear

    def embed(self, levels: Levels) -> Float[Array, "*batch levels width"]:
        """This is equation 4."""
        cosines = jnp.cos(jnp.pi * jnp.arange(COSINES) * levels[..., None])
        return jax.nn.relu(self.embedding(cosines))

    def quantiles(self, obs: Obs, levels: Levels) -> Float[Array, "batch levels actions"]:
        return self.q.output(self.q.features(obs.value)[:, None] * self.embed(levels))

    def mean_quantile(self, obs: Obs, levels: Levels, weights: Levels) -> Values:
        """The output layer is linear, so the weighted mean can be taken before it."""
        embedding = (weights[..., None] * self.embed(levels)).sum(-2)
        return self.q.output(self.q.features(obs.value) * embedding)


def distort(levels: Levels, risk: Risk, eta: float) -> Levels:
    """This is the distortion risk measure β(τ) of section 3.1."""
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


class IQN(QuantileOptions, DQN):  # type: ignore[misc]
    about: ClassVar = About("iqn", "value", "Dabney et al. 2018", DISCRETE)
    acting_options: ClassVar = (*DQN.acting_options, "risk", "risk_level")
    model_options: ClassVar = QLearningOptions.model_options
    dueling: ClassVar = False  # type: ignore[misc]

    n_quantiles: Size = 8
    """Levels sampled for each prediction, and for each target."""
    double_q: bool = False
    risk: Risk = "neutral"
    """The risk measure that actions maximise, in acting and in the targets."""
    risk_level: Real = 0.25
    """The paper's η. "cvar" averages this worst share; "wang" and "pow" shun risk below 0."""

    @model_validator(mode="after")
    def _check_risk(self) -> Self:
        if self.risk in ("cvar", "cpw") and not 0 < self.risk_level <= 1:
            raise ValueError(f'risk="{self.risk}" needs a risk_level above 0 and at most 1.')
        return self

    def td_loss(
        self, model: Any, target: Any, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """These are equations 2 and 3."""
        levels, next_levels = jax.random.uniform(key, (2, len(batch.reward), self.n_quantiles))
        next_action = self.greedy_choice(model if self.double_q else target, batch.next_obs)
        next_z = gather(target.quantiles(batch.next_obs, next_levels), next_action[:, None])
        y = batch.reward[:, None] + batch.discount[:, None] * next_z
        action = to_joint(model.branches, batch.action)
        z = gather(model.quantiles(batch.obs, levels), action[:, None])
        return quantile_huber(z, y, self.huber_delta, levels), jnp.abs((y - z).mean(-1))

    def build(self, spec: Spec, key: PRNGKeyArray) -> ImplicitQuantileModel:
        network_key, embedding_key = jax.random.split(key)
        q = new_network(self, spec.observation_space, spec.n_joint, network_key)
        return ImplicitQuantileModel(q, spec.branches, Linear(COSINES, q.width, embedding_key))

    def q_values(self, model: Any, obs: Obs, risk: Risk | None = None) -> Values:
        levels = distort(midpoints(ACTING_LEVELS), risk or self.risk, self.risk_level)
        return model.mean_quantile(obs, levels, jnp.full(ACTING_LEVELS, 1 / ACTING_LEVELS))

    def value(self, model: Any, memory: Any, obs: Obs) -> PerTransition:
        return gather(self.q_values(model, obs, "neutral"), self.greedy_choice(model, obs))
