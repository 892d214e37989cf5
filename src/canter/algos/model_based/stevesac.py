"""STEVE: Buckman et al. 2018, "Sample-Efficient Reinforcement Learning with Stochastic Ensemble
Value Expansion".

The critics' target is a mean over imagined rollouts of each length, weighted by how well the
ensemble agrees on them. Where the model is in doubt, it falls back on the real step. The learner is
SAC, where the paper has DDPG. Each member predicts its own reward, so there is no separate ensemble
for that.
"""

from typing import Annotated, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.actor_critic.critics import PerAction, q_values
from canter.algos.actor_critic.sac import SAC, SampledAction
from canter.algos.common.train_state import TrainState
from canter.algos.model_based.ensemble import Ensemble, EnsembleModel, EnsembleOptions
from canter.core.algorithm import About, Phase
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.spec import Spec
from canter.maths.averages import inverse_variance_mean


class STEVESAC(EnsembleOptions, SAC):
    about: ClassVar = About(
        "stevesac", "model", "Buckman et al. 2018", ("continuous",), images=False
    )

    n_critics: Annotated[Size, Field(ge=2)] = 2
    n_models: Annotated[Size, Field(ge=2)] = 5

    def soft_value(
        self, state: TrainState, obs: Obs, sampled: SampledAction, key: PRNGKeyArray
    ) -> PerAction:
        """This is section 3.1. All critics count in the variance, and the smallest in the value."""
        values = self.expanded_values(state, obs, sampled, key)
        return inverse_variance_mean(values.min(0).mean(1), values.var((0, 2)))

    def expanded_values(
        self, state: TrainState, obs: Obs, sampled: SampledAction, key: PRNGKeyArray
    ) -> Float[Array, "critics lengths members batch"]:
        """Return the soft value of `obs`, by each critic after 0, 1, 2... steps of each member."""
        first = state.model.actor.encoder(obs.value), sampled.action
        start, action = (jnp.broadcast_to(x, (self.n_models, *x.shape)) for x in first)
        rollout = Ensemble(self).imagine(state.model, start, action, key)
        reward, discount, next_obs, (next_action, entropy_bonus) = rollout
        after = jnp.cumprod(discount, axis=0)
        before = jnp.concatenate([jnp.ones_like(after[:1]), after[:-1]])
        rewards = jnp.cumsum(before * reward + after * entropy_bonus, axis=0)
        expanded = rewards + after * q_values(state.target.critics, next_obs, next_action)
        direct = q_values(state.target.critics, obs, sampled.action)[:, None, None]
        direct = jnp.broadcast_to(direct, expanded[:, :1].shape)
        return sampled.entropy_bonus + jnp.concatenate([direct, expanded], axis=1)

    def phases(self) -> tuple[Phase, ...]:
        return Ensemble(self).phase(), *super().phases()

    def build(self, spec: Spec, key: PRNGKeyArray) -> EnsembleModel:
        return Ensemble(self).add_to(super().build(spec, key), spec, key)
