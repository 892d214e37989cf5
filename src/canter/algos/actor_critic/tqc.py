"""TQC: Kuznetsov et al. 2020, "Controlling Overestimation Bias with Truncated Mixture of Continuous
Distributional Quantile Critics".

It is SAC whose critics give quantiles. In the place of the smaller critic, the target pools all
their quantiles and drops the highest. The default is two critics, where the paper has five and
larger ones.
"""

from collections.abc import Iterable
from typing import ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import model_validator

from canter.algos.actor_critic.critics import Critics, PerAction
from canter.algos.actor_critic.sac import SAC, SACModel, SampledAction
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Update
from canter.core.experience import Obs
from canter.core.options import Count, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.losses import quantile_huber
from canter.maths.returns import Transition


def pooled_quantiles(critics: Critics, obs: Obs, action: Array) -> Float[Array, "batch quantiles"]:
    return jnp.concatenate([critic(obs.value, action) for critic in critics], axis=-1)


class TQC(SAC):
    about: ClassVar = About("tqc", "control", "Kuznetsov et al. 2020", ("continuous",))
    model_options: ClassVar = (*SAC.model_options, "n_quantiles")

    n_critics: Size = 2
    """Critics, whose quantiles are pooled."""
    n_quantiles: Size = 25
    """Quantiles of the return, from each critic."""
    top_quantiles_to_drop_per_net: Count = 2
    """The paper's d. The more are dropped from the target, the lower the values."""

    @model_validator(mode="after")
    def _check_dropped(self) -> Self:
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise ValueError(
                f"top_quantiles_to_drop_per_net must be below n_quantiles={self.n_quantiles}."
            )
        return self

    def update_critics(
        self,
        state: TrainState,
        batch: Transition,
        sampled: SampledAction,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> Update:
        """This is section 3.2."""
        kept = self.n_critics * (self.n_quantiles - self.top_quantiles_to_drop_per_net)
        pooled = pooled_quantiles(state.target.critics, batch.next_obs, sampled.action)
        next_z = jnp.sort(pooled)[:, :kept] + sampled.entropy_bonus[:, None]
        y = batch.reward[:, None] + batch.discount[:, None] * next_z

        def loss(model: SACModel) -> tuple[Array, Array]:
            quantiles = (critic(batch.obs.value, batch.action) for critic in model.critics)
            losses = jnp.stack([quantile_huber(z, y, 1.0) for z in quantiles]).mean(0)
            return (batch.weight * losses).mean() / self.n_quantiles, losses / self.n_quantiles

        state, value, priorities = self.optimizer.step(state, loss, clock, "critics")
        return Update(state, {"loss/q": value}, priorities)

    def action_value(self, model: SACModel, obs: Obs, action: Array) -> PerAction:
        """Nothing is dropped for the actor, which would count the caution twice."""
        return pooled_quantiles(model.critics, obs, action).mean(-1)

    def new_critics(self, spec: Spec, keys: Iterable[PRNGKeyArray]) -> Critics:
        return self.networks.critics(spec, keys, self.n_quantiles)
