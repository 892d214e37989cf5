"""SQN: Liu, Liu and Gu 2019, "Soft Q Network".

It is soft Q-learning with SAC's additions and no actor: the lesser of twin networks, Polyak updates
of the targets, and a temperature that moves until the policy has the entropy asked for.
"""

from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.networks import new_network
from canter.algos.value.dqn import QLosses, QModel
from canter.algos.value.sql import LOWEST_TEMPERATURE, SQL
from canter.core.algorithm import About
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Positive, Share, Size
from canter.core.schedule import ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.core.units import NonNegativeReward
from canter.maths.branches import legal_joint
from canter.maths.choices import Values
from canter.maths.distributions import Categorical
from canter.nets.network import Network


class SQNModel(QModel):
    twin: Network
    log_temperature: Float[Array, ""]


class SQN(SQL):
    about: ClassVar = About("sqn", "value", "Liu, Liu and Gu 2019", DISCRETE)

    epsilon: ScheduledShare = constant(0.0)
    tau: Share = 0.02
    target_update_interval: Size = 8
    ent_coef: Literal["auto"] | NonNegativeReward = "auto"  # type: ignore[assignment]
    """The temperature, or "auto" to learn it."""
    ent_coef_init: Positive = 0.01
    """Where a learned temperature starts, in normalised reward."""
    target_entropy: NonNegative = 0.2
    """The mean entropy to hold, in nats. Where few actions are legal, 90% of the most there is."""

    def loss(self, model: SQNModel, target: SQNModel, window: Window, key: PRNGKeyArray) -> QLosses:
        terms, priorities = super().loss(model, target, window, key)
        if not isinstance(self.ent_coef, str):
            return QLosses(terms, priorities)
        obs = jax.tree.map(lambda x: x[0], window.steps.obs)
        logits = self.q_values(model, obs) / self.temperature(model)
        legal = legal_joint(model.branches, obs.mask)
        policy = Categorical.masked(logits[:, None], None if legal is None else legal[:, None])
        choices = logits.shape[-1] if legal is None else legal.sum(-1)
        surplus = policy.entropy() - jnp.minimum(self.target_entropy, 0.9 * jnp.log(choices))
        temperature_loss = model.log_temperature * jax.lax.stop_gradient(surplus.mean())
        return QLosses(terms | {"loss/temperature": temperature_loss}, priorities)

    def build(self, spec: Spec, key: PRNGKeyArray) -> SQNModel:
        keys = jax.random.split(key)
        q, twin = (new_network(self, spec.observation_space, spec.n_joint, k) for k in keys)
        return SQNModel(q, spec.branches, twin, jnp.log(jnp.float32(self.ent_coef_init)))

    def temperature(self, model: SQNModel) -> Array:
        tuned = jnp.exp(model.log_temperature)
        given = tuned if isinstance(self.ent_coef, str) else self.ent_coef
        return jnp.maximum(given, LOWEST_TEMPERATURE)

    def each_networks_q(self, model: SQNModel, obs: Obs) -> Float[Array, "2 *batch actions"]:
        return jnp.stack([model.q(obs.value), model.twin(obs.value)])

    def q_values(self, model: SQNModel, obs: Obs) -> Values:
        return self.each_networks_q(model, obs).min(0)
