"""IMPALA's learner: Espeholt et al. 2018, "IMPALA: Scalable Distributed Deep-RL", section 4.

V-trace corrects for the lag between the behaviour policy and the one that learns. Here the lag
comes from a short replay buffer, where the paper's comes from remote actors.
"""

from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    policy_log_ratio,
    squared_value_errors,
    total_loss,
)
from canter.algos.policy_gradient.from_replay import FromReplay
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.ppo import ValueLossOptions
from canter.core.algorithm import About, Update
from canter.core.experience import Step, Window
from canter.core.options import Positive, Share
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import UNMIXED
from canter.maths.returns import PerStep, Trajectory


class IMPALA(FromReplay, ValueLossOptions):
    about: ClassVar = About("impala", "replayed policy", "Espeholt et al. 2018", UNMIXED)

    normalize_advantage: bool = False
    ent_coef: ScheduledAmount = constant(0.01)
    gae_lambda: Share = 0.95
    """The λ of V-trace, as in GAE, by which every trace coefficient is multiplied."""
    rho_clip: Positive = 1.0
    """The paper's ρ̄: the largest importance ratio that weights a step's own TD error."""
    trace_clip: Positive = 1.0
    """The paper's c̄: the largest importance ratio that passes an error back to earlier steps."""

    def update(self, state: PolicyState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.compute_advantages(state.model, window.steps)
        return self.gradient_step(state, batch, partial(self.loss, clock=clock), clock)

    def compute_advantages(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        batch = self.rollout_batch(model, steps)
        ratio = jnp.exp(policy_log_ratio(current_policy(model, batch), batch))
        rho = jnp.minimum(ratio, self.rho_clip)
        c = self.gae_lambda * jnp.minimum(ratio, self.trace_clip)

        def v_trace(steps: Step, value: PerStep, next_value: PerStep) -> tuple[PerStep, PerStep]:
            return Trajectory.of(steps, self.gamma).v_trace(value, next_value, rho, c)

        return self.batch_with_advantages(model, steps, v_trace)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = current_policy(model, batch)
        per_step = {
            "loss/policy": -self.normalized_advantage(batch) * policy.log_prob(batch.action),
            "policy/entropy": policy.entropy(),
            **squared_value_errors(model, batch),
        }
        return total_loss(per_step, batch, self.ent_coef(clock), self.vf_coef)
