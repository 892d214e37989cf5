"""REINFORCE: Williams 1992, "Simple Statistical Gradient-Following Algorithms".

It takes one step along the mean of G · ∇ ln π, where G is the discounted return from each step on.

An episode is learned from once, after the rollout in which it ends. Its steps in the rollout before
count too, and any earlier ones do not, so `n_steps` should be about as long as an episode. Nothing
can stand in for the rest of a truncated episode, whose return therefore stops at the time limit.
"""

from functools import partial
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import Loss, RolloutBatch, current_policy, total_loss
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.core.algorithm import About, Algorithm, Update
from canter.core.experience import Step
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED, Spec
from canter.maths.returns import Trajectory


def ended_since(last: Bool[Array, "time batch"], start: int) -> Bool[Array, "time batch"]:
    """Flag the steps of the episodes whose last step is at `start` or later."""
    ends_ahead = jnp.cumsum(last[::-1], axis=0)[::-1]
    return (ends_ahead > 0) & (ends_ahead <= ends_ahead[start])


class PG(OnPolicy):
    about: ClassVar = About("pg", "policy", "Williams 1992", UNMIXED, aliases=("reinforce",))
    stores_policy: ClassVar = True
    rollouts_per_update: ClassVar = 2
    # It has no critic.
    value: ClassVar = Algorithm.value
    critic_only: ClassVar = ()  # type: ignore[misc]
    critic_arch: ClassVar = None  # type: ignore[misc]
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    n_steps: Size = 512
    """Steps of each environment in a rollout: about as many as an episode has, or more."""
    batch_size: Size | None = None
    n_epochs: Size = 1
    learning_rate: ScheduledAmount = linear(1e-2, 0.0)
    ent_coef: ScheduledAmount = constant(0.01)
    normalize_advantage: bool = True
    """Standardise the returns of each minibatch. Their mean is then the only baseline."""

    def update(self, state: PolicyState, rollouts: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(self.compute_returns(state.model, rollouts))
        loss = partial(self.loss, clock=clock)
        return self.run_epochs(state, batch, loss, key, clock, epochs=self.n_epochs)

    def compute_returns(self, model: ActorCriticModel, steps: Step) -> RolloutBatch:
        """Monte Carlo returns stand for the advantages, and only finished episodes count."""
        batch = self.rollout_batch(model, steps)
        counted = ended_since(batch.last, len(batch.last) - self.n_steps)
        if batch.obs.alive is not None:
            counted &= batch.obs.alive
        returns = Trajectory.of(steps, self.gamma).returns()
        return batch._replace(obs=batch.obs._replace(alive=counted), advantage=returns)

    def loss(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Loss:
        policy = current_policy(model, batch)
        per_step = {
            "loss/policy": -self.normalized_advantage(batch) * policy.log_prob(batch.action),
            "policy/entropy": policy.entropy(),
        }
        return total_loss(per_step, batch, self.ent_coef(clock))

    def new_critic(self, spec: Spec, key: PRNGKeyArray) -> None:
        return None
