"""SAC-SVG: Amos et al. 2021, "On the model-based stochastic value gradient for continuous
reinforcement learning".

The actor maximises the return of imagined rollouts, by backpropagation through the model. That is a
feed-forward ensemble, where the paper has one recurrent network, and the return is a λ-return
(Hafner et al. 2020). With `imagined_weight` the critics also learn from imagined steps.
"""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.critics import PerAction, q_values
from canter.algos.actor_critic.sac import SAC, SampledAction
from canter.algos.common.train_state import TrainState
from canter.algos.model_based.ensemble import (
    Ensemble,
    EnsembleModel,
    EnsembleOptions,
    ImaginedRollout,
    PerImaginedStep,
)
from canter.core.algorithm import About, Metrics, Phase, Update
from canter.core.experience import Obs
from canter.core.options import NonNegative, Share
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition, discounted_sums


class MBSAC(EnsembleOptions, SAC):
    about: ClassVar = About("mbsac", "model", "Amos et al. 2021", ("continuous",), images=False)

    gae_lambda: Share = 0.8
    """The λ-return's λ, as in GAE: bootstrap after one imagined step (0) or after the last (1)."""
    imagined_weight: NonNegative | None = None
    """Weight of the critics' error on imagined steps, if any. With it, values may diverge."""

    def actor_objective(
        self, state: TrainState, obs: Obs, action: Array, key: PRNGKeyArray
    ) -> PerAction:
        return self.lambda_returns(state, self.imagine(state, obs, action, key))[0]

    def imagine(
        self, state: TrainState, obs: Obs, action: Array, key: PRNGKeyArray
    ) -> ImaginedRollout:
        """Imagine one rollout for each row, on the axes `(time, batch)`. Members share the rows."""
        rows, each = len(action), -(-len(action) // self.n_models)
        dealt = (jnp.arange(self.n_models * each) % rows).reshape(self.n_models, each)
        start = state.model.actor.encoder(obs.value)
        rollout = Ensemble(self).imagine(state.model, start[dealt], action[dealt], key)
        return jax.tree.map(lambda x: x.reshape(len(x), -1, *x.shape[3:])[:, :rows], rollout)

    def lambda_returns(self, state: TrainState, rollout: ImaginedRollout) -> PerImaginedStep:
        """Return G = r + γ (−α ln π′ + (1 − λ) Q̄′ + λ G′), for each imagined action."""
        reward, discount, next_obs, (next_action, entropy_bonus) = rollout
        next_q = q_values(state.target.critics, next_obs, next_action).min(0)
        mix = jnp.full_like(next_q, self.gae_lambda).at[-1].set(0)
        return discounted_sums(
            reward + discount * (entropy_bonus + (1 - mix) * next_q), discount * mix
        )

    def update_critics(
        self,
        state: TrainState,
        batch: Transition,
        sampled: SampledAction,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> Update:
        if (weight := self.imagined_weight) is None:
            return super().update_critics(state, batch, sampled, key, clock)
        y = batch.reward + batch.discount * self.soft_value(state, batch.next_obs, sampled, key)
        rollout = self.imagine(state, batch.obs, batch.action, key)
        returns = self.lambda_returns(state, rollout)
        # Each imagined step is discounted, also by the probability that the episode ends before.
        reached = jnp.cumprod(jnp.concatenate([batch.weight[None], rollout.discount[:-1]]), axis=0)
        later = jax.tree.map(lambda x: x[:-1], (rollout.next_obs, rollout.next_action.action))

        def loss(model: EnsembleModel) -> tuple[Array, tuple[Array, Metrics]]:
            q = q_values(model.critics, batch.obs, batch.action)
            along = [q[:, None], *([q_values(model.critics, *later)] if len(returns) > 1 else [])]
            real = squared_td_loss(q, y, batch.weight)
            imagined = squared_td_loss(jnp.concatenate(along, axis=1), returns, reached)
            metrics = {"loss/q": real, "loss/imagined_q": imagined}
            return real + weight * imagined, (jnp.abs(q - y).mean(0), metrics)

        state, _, (td_errors, metrics) = self.optimizer.step(state, loss, clock, "critics")
        return Update(state, metrics, td_errors)

    def phases(self) -> tuple[Phase, ...]:
        return Ensemble(self).phase(), *super().phases()

    def build(self, spec: Spec, key: PRNGKeyArray) -> EnsembleModel:
        return Ensemble(self).add_to(super().build(spec, key), spec, key)
