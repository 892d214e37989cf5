"""CPO: Achiam et al. 2017, "Constrained Policy Optimization".

It is TRPO whose step also keeps a linear model of the cost within the limit. There is no multiplier
to learn. Until the first episodes have ended, the cost is unknown and the step is TRPO's.
"""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from canter.algos.common.constraints import Constraint, CostLimitOptions, cost_target
from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import RolloutBatch
from canter.algos.policy_gradient.trpo import TRPO, Surrogates, TrustRegion
from canter.core.algorithm import About, Ended, Phase, Update
from canter.core.experience import Totals
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED
from canter.maths.episode_costs import RecentCost
from canter.maths.trust_region import Scalar, Vector, constrained_step

UNKNOWN = -1e9


class CostEstimate(NamedTuple):
    """This takes the multiplier's place in the state."""

    recent: RecentCost
    excess: Scalar  # the paper's c: cost above the target for each step, in the critic's units


@dataclass(frozen=True)
class MeasuredCost(Constraint):
    options: "CPO"

    n_cost_critics = 1

    def initial_multiplier(self) -> CostEstimate:
        return CostEstimate(RecentCost.unknown(), jnp.float32(UNKNOWN))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("measure", self.update, Ended(), gradient_steps=0),)

    def update(self, state: PolicyState, ended: Totals, key: PRNGKeyArray, clock: Clock) -> Update:
        recent, is_new = state.multiplier.recent.add(ended, self.options.cost_window)
        per_step = jnp.maximum(recent.length, 1) * ended.cost_scale
        measured = (recent.cost - cost_target(self.options)) / per_step
        estimate = CostEstimate(recent, jnp.where(is_new, measured, state.multiplier.excess))
        return Update(state._replace(multiplier=estimate), {})


class CPO(CostLimitOptions, TRPO):
    about: ClassVar = About("cpo", "safe", "Achiam et al. 2017", UNMIXED, needs=("cost",))

    cost_window: Size = 1000
    """Steps of finished episodes, at least, that each estimate of their cost rests on."""

    @property
    def constraint(self) -> Constraint:
        return MeasuredCost(self)

    def full_step(self, state: PolicyState, region: TrustRegion) -> Vector:
        """These are equations 11 to 14."""
        gradients = *region.gradient("gain"), *region.gradient("cost")
        return constrained_step(*gradients, state.multiplier.excess, region.delta)

    def accepts(self, state: PolicyState, outcome: Surrogates) -> Bool[Array, ""]:
        """Within the limit, a step must stay there and gain. Beyond it, it must not cost more."""
        c = state.multiplier.excess
        return (outcome.cost <= jnp.maximum(-c, 0)) & ((c > 0) | (outcome.gain > 0))

    def update_policy(
        self, state: PolicyState, batch: RolloutBatch, clock: Clock
    ) -> tuple[PolicyState, Surrogates]:
        """Episodes can outlast a rollout, so the estimate moves on until the next ones end."""
        state, outcome = super().update_policy(state, batch, clock)
        estimate = state.multiplier._replace(excess=state.multiplier.excess + outcome.cost)
        return state._replace(multiplier=estimate), outcome
