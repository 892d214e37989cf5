"""D4PG: Barth-Maron et al. 2018, "Distributed Distributional Deterministic Policy Gradients".
DDPG with C51's critic, returns of several steps, and priorities. The actor climbs the mean.

The copies of `n_envs` stand for the paper's distributed actors. The targets follow slowly, where
the paper copies them, and a step's priority is its loss.
"""

from typing import ClassVar, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.atoms import ATOM_OPTIONS, Atoms
from canter.algos.control.deterministic import Deterministic, DeterministicModel
from canter.algos.control.learner import Critics
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About, Update
from canter.core.experience import Obs, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.returns import n_step


@final
class D4PG(OffPolicy, Deterministic, Atoms):
    about: ClassVar = About("d4pg", "control", "Barth-Maron et al. 2018", ("continuous",))
    model_options: ClassVar = (*Deterministic.model_options, *ATOM_OPTIONS)

    return_steps: Size = 5
    prioritized_replay: bool = True

    def critic_outputs(self, spec: Spec) -> int:
        return self.n_atoms

    def expected(self, critics: Critics, obs: Obs, action: Array) -> Float[Array, "1 batch"]:
        return jnp.stack([jax.nn.softmax(q(obs.value, action)) @ self.atoms for q in critics])

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """Algorithm 1."""
        batch, target = n_step(window, self.gamma), state.target
        next_action = self.best_action(target, batch.next_obs)
        next_logits = target.critics[0](batch.next_obs.value, next_action)

        def critic_loss(model: DeterministicModel) -> tuple[Array, Array]:
            logits = model.critics[0](batch.obs.value, batch.action)
            losses = self.divergence(logits, next_logits, batch)
            return (batch.weight * losses).mean(), losses

        state, loss, priorities = self.descend(state, critic_loss, clock, "critics")
        state, policy_loss = self.improve(state, batch, clock)
        return Update(state, {"loss/q": loss, "loss/policy": policy_loss}, priorities)
