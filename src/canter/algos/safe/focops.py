"""FOCOPS: Zhang, Vuong and Ross 2020, "First Order Constrained Optimization in Policy Space".

The best policy near the old one is the old one times exp(advantage / temperature). The network is
moved towards it, in each state for as long as it is still near the old one.
"""

from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.common.constraints import Constraint, Lagrangian, LagrangianOptions
from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    policy_log_ratio,
    squared_value_errors,
    total_loss,
)
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.ppo import GAEOptions, ValueLossOptions, compute_advantages
from canter.core.algorithm import About, Update
from canter.core.experience import Step
from canter.core.options import Positive
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import UNMIXED


class FOCOPS(LagrangianOptions, OnPolicy, GAEOptions, ValueLossOptions):
    about: ClassVar = About("focops", "safe", "Zhang et al. 2020", UNMIXED, needs=("cost",))

    advantage_temperature: Positive = 1.5
    """The paper's λ: the higher, the nearer the new policy stays to the old."""
    target_kl: ScheduledAmount = constant(0.02)
    """The paper's δ: a state whose KL to the old policy passes this stops learning."""

    @property
    def constraint(self) -> Constraint:
        return Lagrangian(self)

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollout, state.multiplier))
        loss = partial(self.loss, clock=clock)
        return self.run_epochs(state, batch, loss, key, clock, epochs=self.n_epochs)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = current_policy(model, batch)
        kl = policy.kl(batch.old_policy)  # type: ignore[arg-type]
        ratio = jnp.exp(policy_log_ratio(policy, batch))
        gain = ratio * self.normalized_advantage(batch) / self.advantage_temperature
        is_near = kl <= self.target_kl(clock)
        per_step = {
            "loss/policy": jnp.where(is_near, kl - gain, 0),
            "policy/entropy": policy.entropy(),
            "policy/kl": kl,
            "policy/clipped": 1.0 - is_near,
            **squared_value_errors(model, batch),
        }
        return total_loss(per_step, batch, self.ent_coef(clock), self.vf_coef)
