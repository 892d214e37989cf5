"""SAC-SVG: Amos et al. 2021, "On the model-based stochastic value gradient for continuous
reinforcement learning". The actor climbs the return of imagined paths, through the model.

The model is a feed-forward ensemble, where the paper has one recurrent network, and the return is a
λ-return (Hafner et al. 2020). With `imagined_weight` the critics also learn from imagined steps.
"""

from typing import Any, ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.control.learner import Critics, Metrics, PerAction, q_values, regression
from canter.algos.model.ensemble import EnsembleSac, Path, PerStep
from canter.algos.training import Training
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.options import NonNegative, Share
from canter.maths.returns import Transition, discounted_sums


@final
class MBSAC(EnsembleSac):
    about: ClassVar = About("mbsac", "model", "Amos et al. 2021", ("continuous",), images=False)

    gae_lambda: Share = 0.8
    """From trusting the critics after one imagined step (0) to after the last (1)."""
    imagined_weight: NonNegative | None = None
    """Weight of the critics' error on imagined steps, if any. With it, values may run away."""

    def path_from(self, state: Training, obs: Obs, action: Array, key: PRNGKeyArray) -> Path:
        """One for each row, with the leading axes `(time, batch)`. The members share the rows."""
        rows, each = len(action), -(-len(action) // self.n_models)
        dealt = (jnp.arange(self.n_models * each) % rows).reshape(self.n_models, each)
        start = state.model.actor.encoder(obs.value)
        path = self.imagine(state.model, start[dealt], action[dealt], key)
        return jax.tree.map(lambda x: x.reshape(len(x), -1, *x.shape[3:])[:, :rows], path)

    def returns(self, state: Training, path: Path) -> PerStep:
        """G = r + γ (−α ln π′ + (1 − λ) Q̄′ + λ G′), for each imagined action."""
        next_q = q_values(state.target.critics, path.next_obs, path.then.action).min(0)
        mix = jnp.full_like(next_q, self.gae_lambda).at[-1].set(0)
        gain = path.reward + path.discount * (path.then.bonus + (1 - mix) * next_q)
        return discounted_sums(gain, path.discount * mix)

    def objective(self, state: Training, obs: Obs, action: Array, key: PRNGKeyArray) -> PerAction:
        return self.returns(state, self.path_from(state, obs, action, key))[0]

    def critic_penalty(
        self, state: Training, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        """Each imagined step is discounted, also by the chance that the episode ends before it."""
        if self.imagined_weight is None:
            return 0.0, {}
        path = self.path_from(state, batch.obs, batch.action, key)
        estimates = q[:, None]
        if self.imagined_steps > 1:
            obs, action = jax.tree.map(lambda x: x[:-1], (path.next_obs, path.then.action))
            estimates = jnp.concatenate([estimates, q_values(critics, obs, action)], axis=1)
        reached = jnp.cumprod(jnp.concatenate([batch.weight[None], path.discount[:-1]]), axis=0)
        loss = regression(estimates, self.returns(state, path), reached)
        return self.imagined_weight * loss, {"loss/imagined_q": loss}
