"""A2C: the synchronous form of Mnih et al. 2016, "Asynchronous Methods for Deep RL".

It takes one step of the plain policy gradient on each short rollout. With `gae_lambda=1` the
advantages are the paper's n-step returns less the value. The optimiser is Adam, where the paper has
RMSProp.
"""

from functools import partial
from typing import ClassVar

from jaxtyping import PRNGKeyArray

from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    squared_value_errors,
    total_loss,
)
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.ppo import GAEOptions, ValueLossOptions, compute_advantages
from canter.core.algorithm import About, Update
from canter.core.experience import Step
from canter.core.options import Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED


class A2C(OnPolicy, GAEOptions, ValueLossOptions):
    about: ClassVar = About("a2c", "policy", "Mnih et al. 2016", UNMIXED)

    n_envs: Size = 16
    n_steps: Size = 5
    batch_size: Size | None = None
    n_epochs: Size = 1
    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    gae_lambda: Share = 1.0
    normalize_advantage: bool = False
    ent_coef: ScheduledAmount = constant(0.01)

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollout))
        loss = partial(self.loss, clock=clock)
        return self.run_epochs(state, batch, loss, key, clock, epochs=self.n_epochs)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = current_policy(model, batch)
        per_step = {
            "loss/policy": -self.normalized_advantage(batch) * policy.log_prob(batch.action),
            "policy/entropy": policy.entropy(),
            **squared_value_errors(model, batch),
        }
        return total_loss(per_step, batch, self.ent_coef(clock), self.vf_coef)
