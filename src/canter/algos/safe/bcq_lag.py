"""BCQ-Lagrangian: Xu, Zhan and Zhu 2022, "Constraints Penalized Q-learning for Safe Offline
Reinforcement Learning" (their baseline).

Candidates are perturbed, and also chosen, for value less a multiple of cost. Both kinds of critic
bootstrap from the very candidates that acting chooses among, so the estimated cost is that of the
policy as it is used.
"""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.critics import Critics, PerAction, cost_q
from canter.algos.common.constraints import Constraint, OfflineLagrangian, OfflineLagrangianOptions
from canter.algos.offline.bcq import BCQ
from canter.core.algorithm import About, Phase, Update
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.spec import Spec
from canter.maths.losses import lagrangian
from canter.nets.network import Network
from canter.nets.vae import ActionVae, Latent


class BCQLagModel(NamedTuple):
    vae: ActionVae
    perturbation: Network
    critics: Critics
    cost_critics: Critics
    cost_weight: Float[Array, ""]  # the multiplier, which acting needs too


class BCQLag(OfflineLagrangianOptions, BCQ):
    about: ClassVar = About(
        "bcq_lag", "safe", "Xu et al. 2022", ("continuous",), needs=("data", "cost")
    )
    acting_options: ClassVar = ()
    n_action_samples: ClassVar = 0  # type: ignore[misc]

    n_candidates: Size = 10
    """Candidate actions to choose from, in acting and in the targets."""

    @property
    def constraint(self) -> Constraint:
        return OfflineLagrangian(self, self.cost_value)

    def objective(self, model: BCQLagModel, obs: Obs, action: Array, q: PerAction) -> PerAction:
        return lagrangian(q, cost_q(model, obs, action), model.cost_weight)

    def target_latents(self, model: Any, rows: int, key: PRNGKeyArray) -> Latent:
        return self.acting_latents(model, rows)

    def phases(self) -> tuple[Phase, ...]:
        multiplier, learning = super().phases()

        def update(*arguments: Any) -> Update:
            state, metrics, _ = multiplier.update(*arguments)
            return Update(state.with_parts(cost_weight=state.multiplier.value), metrics)

        return replace(multiplier, update=update), learning

    def build(self, spec: Spec, key: PRNGKeyArray) -> BCQLagModel:
        model = super().build(spec, key)._asdict()
        return BCQLagModel(**model, cost_weight=jnp.float32(self.multiplier_init))

    def cost_value(self, model: Any, memory: None, obs: Obs) -> Any:
        return cost_q(model, obs, self.greedy_action(model, obs))
