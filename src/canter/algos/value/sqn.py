"""SQN: Liu, Liu and Gu 2019, "Soft Q Network".

Soft Q-learning with SAC's additions and no actor: the lesser of two networks, slowly following
targets, and a temperature that moves until the policy has the entropy asked for.
"""

from typing import Any, ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.learner import Fit, QModel
from canter.algos.value.soft import COLDEST, SoftLearner
from canter.core.agent import About
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Positive, Share, Size
from canter.core.schedule import ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.core.units import NonNegativeReward
from canter.maths.distributions import Categorical
from canter.nets.network import Network


class Additions(NamedTuple):
    twin: Network
    log_temperature: Float[Array, ""]


@final
class SQN(SoftLearner):
    about: ClassVar = About("sqn", "value", "Liu, Liu and Gu 2019", DISCRETE)

    epsilon: ScheduledShare = constant(0.0)
    tau: Share = 0.02
    target_update_interval: Size = 8
    ent_coef: Literal["auto"] | NonNegativeReward = "auto"
    """The temperature, or "auto" to learn it."""
    ent_coef_init: Positive = 0.01
    """Where a learned temperature starts, in normalised reward."""
    target_entropy: NonNegative = 0.2
    """The mean entropy to hold, in nats. Where few actions are legal, 90% of the most there is."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        first, second = (self.networks(spec)(spec.n_joint, k) for k in jax.random.split(key))
        log_temperature = jnp.log(jnp.float32(self.ent_coef_init))
        return QModel(first, spec.branches, Additions(second, log_temperature))

    def temperature(self, model: QModel) -> Any:
        if isinstance(self.ent_coef, str):
            return jnp.maximum(jnp.exp(model.auxiliary.log_temperature), COLDEST)
        return jnp.maximum(self.ent_coef, COLDEST)

    def estimates(self, model: QModel, obs: Obs) -> Float[Array, "2 *batch actions"]:
        return jnp.stack([model.q(obs.value), model.auxiliary.twin(obs.value)])

    def fit(self, model: QModel, target: QModel, window: Window, key: PRNGKeyArray) -> Fit:
        fit = super().fit(model, target, window, key)
        if not isinstance(self.ent_coef, str):
            return fit
        obs = jax.tree.map(lambda x: x[0], window.steps.obs)
        logits, legal = self.q_values(model, obs) / self.temperature(model), self.legal(model, obs)
        policy = Categorical.masked(logits[:, None], None if legal is None else legal[:, None])
        choices = logits.shape[-1] if legal is None else legal.sum(-1)
        excess = policy.entropy() - jnp.minimum(self.target_entropy, 0.9 * jnp.log(choices))
        loss = model.auxiliary.log_temperature * jax.lax.stop_gradient(excess.mean())
        return fit._replace(losses=fit.losses | {"loss/temperature": loss})
