"""PPO's clipped objective (Schulman et al. 2017) on replayed sequences.

The ratio is to the behaviour policy, so a step stops counting once the policy has moved far enough
in its favour. The present critic computes the advantages afresh for each batch.
"""

from functools import partial
from typing import ClassVar

from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    clipped_terms,
    squared_value_errors,
    total_loss,
)
from canter.algos.policy_gradient.from_replay import FromReplay
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.ppo import (
    ClipOptions,
    GAEOptions,
    ValueLossOptions,
    compute_advantages,
)
from canter.core.algorithm import About, Update
from canter.core.experience import Window
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED


class PPOOffPolicy(FromReplay, GAEOptions, ClipOptions, ValueLossOptions):
    about: ClassVar = About("ppo_offpolicy", "replayed policy", "Schulman et al. 2017", UNMIXED)

    def update(self, state: PolicyState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = compute_advantages(self, state.model, window.steps)
        return self.gradient_step(state, batch, partial(self.loss, clock=clock), clock)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        per_step = clipped_terms(self, model, batch, clock) | squared_value_errors(model, batch)
        return total_loss(per_step, batch, self.ent_coef(clock), self.vf_coef)
