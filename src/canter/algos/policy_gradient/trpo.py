"""TRPO: Schulman et al. 2015, "Trust Region Policy Optimization".

The policy takes one natural-gradient step on the whole rollout, with a backtracking line search
(appendix C). The epochs of minibatches train only the critics.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, PRNGKeyArray
from pydantic import Field

from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    policy_log_ratio,
    squared_value_errors,
)
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.on_policy import OnPolicy
from canter.algos.policy_gradient.ppo import GAEOptions, compute_advantages
from canter.core.algorithm import About, Update
from canter.core.experience import Step
from canter.core.options import Positive, Real, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED
from canter.maths.averages import masked_mean, masked_means
from canter.maths.trust_region import Scalar, Vector, conjugate_gradient, natural_step


class Surrogates(NamedTuple):
    """These are the effects of a step of the policy's weights, as means over the rollout."""

    gain: Scalar
    cost: Scalar
    kl: Scalar
    entropy: Scalar


class TrustRegion(NamedTuple):
    surrogates: Callable[[Vector], Surrogates]
    gradient: Callable[[str], tuple[Vector, Vector]]  # of a surrogate, and H⁻¹ times it
    delta: float


class TRPO(OnPolicy, GAEOptions):
    about: ClassVar = About("trpo", "policy", "Schulman et al. 2015", UNMIXED)
    # Only the critics have a learning rate.
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    n_epochs: Size = 5
    """Passes of the critics over each rollout."""
    learning_rate: ScheduledAmount = constant(1e-3)
    """Adam's learning rate, for the critics."""
    normalize_advantage: bool = True
    """Standardise the advantages of each rollout."""
    target_kl: ScheduledAmount = linear(0.02, 0.002)
    """The paper's δ: the largest mean KL between the policies before and after a step."""
    cg_max_steps: Size = 10
    """Iterations of the conjugate-gradient method."""
    cg_damping: Positive = 0.1
    """Added to the diagonal of the Fisher matrix."""
    line_search_shrinking_factor: Annotated[Real, Field(gt=0, lt=1)] = 0.8
    """What the line search multiplies a rejected step by."""
    line_search_max_iter: Size = 15
    """Tries of the line search, after which the policy stays as it is."""

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.to_sequences(compute_advantages(self, state.model, rollout, state.multiplier))
        batch = batch._replace(advantage=self.normalized_advantage(batch))
        state, outcome = self.update_policy(state, batch, clock)
        state, metrics, _ = self.run_epochs(
            state, batch, self.critic_loss, key, clock, epochs=self.n_epochs
        )
        metrics |= {"loss/policy": -outcome.gain, "policy/kl": outcome.kl}
        return Update(state, metrics | {"policy/entropy": outcome.entropy})

    def update_policy(
        self, state: PolicyState, batch: RolloutBatch, clock: Clock
    ) -> tuple[PolicyState, Surrogates]:
        model = state.model
        weights, unravel = ravel_pytree({"actor": model.actor, "log_std": model.log_std})
        zero = jnp.zeros_like(weights)

        def surrogates(step: Vector) -> Surrogates:
            return self.surrogates(replace(model, **unravel(weights + step)), batch, clock)

        _, fisher_product = jax.linearize(jax.grad(lambda step: surrogates(step).kl), zero)

        def damped_product(x: Vector) -> Vector:
            return fisher_product(x) + self.cg_damping * x

        def gradient(name: str) -> tuple[Vector, Vector]:
            g = jax.grad(lambda step: getattr(surrogates(step), name))(zero)
            return g, conjugate_gradient(damped_product, g, self.cg_max_steps)

        region = TrustRegion(surrogates, gradient, self.target_kl(clock))
        step, outcome = self.line_search(state, region, self.full_step(state, region))
        return state._replace(model=replace(model, **unravel(weights + step))), outcome

    def surrogates(self, model: ActorCriticModel, batch: RolloutBatch, clock: Clock) -> Surrogates:
        mean = partial(masked_mean, keep=batch.obs.alive)
        policy, old_policy = current_policy(model, batch), batch.old_policy
        ratio_change, entropy = jnp.expm1(policy_log_ratio(policy, batch)), mean(policy.entropy())
        bonus = self.ent_coef(clock) * (entropy - mean(old_policy.entropy()))
        costs = batch.cost_advantage
        return Surrogates(
            gain=mean(ratio_change * batch.advantage) + bonus,
            cost=jnp.zeros(()) if costs is None else mean(ratio_change * (costs - mean(costs))),
            kl=mean(old_policy.kl(policy)),  # type: ignore[arg-type]
            entropy=entropy,
        )

    def full_step(self, state: PolicyState, region: TrustRegion) -> Vector:
        return natural_step(*region.gradient("gain"), region.delta)

    def accepts(self, state: PolicyState, outcome: Surrogates) -> Bool[Array, ""]:
        """Say whether a step within the trust region is good."""
        return outcome.gain > 0

    def line_search(
        self, state: PolicyState, region: TrustRegion, full_step: Vector
    ) -> tuple[Vector, Surrogates]:
        def attempt(carry: tuple) -> tuple:
            tries = carry[0]
            gives_up = tries == self.line_search_max_iter
            step = jnp.where(gives_up, 0, self.line_search_shrinking_factor**tries * full_step)
            outcome = region.surrogates(step)
            is_good = (outcome.kl <= region.delta) & self.accepts(state, outcome)
            return tries + 1, is_good | gives_up, step, outcome

        first = jnp.int32(0), jnp.array(False), full_step, Surrogates(*jnp.zeros(4))
        return jax.lax.while_loop(lambda carry: ~carry[1], attempt, first)[2:]

    def critic_loss(self, model: ActorCriticModel, batch: RolloutBatch) -> Loss:
        metrics = masked_means(squared_value_errors(model, batch), batch.obs.alive)
        return sum(metrics.values(), jnp.zeros(())), metrics
