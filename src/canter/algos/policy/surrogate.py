"""Moving the policy by a loss: one of two surrogates, an entropy bonus, and the critics' errors."""

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from canter.algos.policy.critic import CriticLearner, critic_losses
from canter.algos.policy.learner import (
    Examples,
    Losses,
    PerStep,
    PolicyLearner,
    log_ratio,
    present_policy,
)
from canter.algos.policy.model import ActorCritic, Distribution
from canter.core.options import NonNegative, Options
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.maths.averages import masked_mean
from canter.maths.losses import clipped_surrogate


class ScoreFunction(Options):
    """The plain policy gradient."""

    def policy_loss(
        self, policy: Distribution, batch: Examples, clock: Clock
    ) -> tuple[PerStep, dict[str, PerStep]]:
        return -batch.advantage * policy.log_prob(batch.action), {}


class Clipped(Options):
    """PPO's objective (Schulman et al. 2017, equation 7)."""

    clip_range: ScheduledAmount = constant(0.2)
    """How far the probability ratio may move from 1 and still be rewarded."""

    def log_ratio(self, policy: Distribution, batch: Examples) -> PerStep:
        return log_ratio(policy, batch)

    def policy_loss(
        self, policy: Distribution, batch: Examples, clock: Clock
    ) -> tuple[PerStep, dict[str, PerStep]]:
        logarithm = self.log_ratio(policy, batch)
        ratio, clip_range = jnp.exp(logarithm), self.clip_range(clock)
        logged = {
            "policy/kl": ratio - 1 - logarithm,
            "policy/clipped": (jnp.abs(ratio - 1) > clip_range).astype(jnp.float32),
        }
        return -clipped_surrogate(ratio, batch.advantage, clip_range), logged


class EarlyStopping(Options):
    target_kl: ScheduledAmount | None = None
    """Skip the rest of a rollout's epochs once a minibatch's KL passes 1.5 times this."""

    def kl_limit(self, clock: Clock) -> Any:
        return None if self.target_kl is None else 1.5 * self.target_kl(clock)


class PolicyGradient(PolicyLearner):
    @abstractmethod
    def policy_loss(
        self, policy: Distribution, batch: Examples, clock: Clock
    ) -> tuple[PerStep, dict[str, PerStep]]:
        """The loss of each step, given the present policy, and values to log."""

    def acting_rows(self, batch: Examples) -> Array | None:
        """Those that count in the actor's loss."""
        return batch.obs.alive

    def loss(self, model: ActorCritic, batch: Examples, clock: Clock) -> Losses:
        return self.surrogate(present_policy(model, batch), batch, clock)

    def surrogate(self, policy: Distribution, batch: Examples, clock: Clock) -> Losses:
        policy_loss, logged = self.policy_loss(policy, self.standardized(batch), clock)
        per_step = {"loss/policy": policy_loss, "policy/entropy": policy.entropy(), **logged}
        rows = self.acting_rows(batch)
        means = {name: masked_mean(values, rows) for name, values in per_step.items()}
        return means["loss/policy"] - self.ent_coef(clock) * means["policy/entropy"], means


class SurrogateLearner(CriticLearner, PolicyGradient):
    """One loss moves the actor and the critics together."""

    vf_coef: NonNegative = 0.5
    """Weight of each critic's squared error."""

    def loss(self, model: ActorCritic, batch: Examples, clock: Clock) -> Losses:
        (actor, logged), critics = super().loss(model, batch, clock), critic_losses(model, batch)
        return actor + self.vf_coef * sum(critics.values()), logged | critics
