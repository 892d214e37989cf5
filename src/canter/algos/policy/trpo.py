"""TRPO: Schulman et al. 2015, "Trust Region Policy Optimization".

The policy takes one natural-gradient step on the whole rollout, shortened until it keeps its
promises (appendix C). The epochs of minibatches train only the critics.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, NamedTuple, final

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, PRNGKeyArray
from pydantic import Field

from canter.algos.policy.critic import CriticLearner, critic_losses
from canter.algos.policy.learner import Examples, Losses, PolicyState, log_ratio, present_policy
from canter.algos.policy.model import ActorCritic
from canter.algos.policy.on_policy import OnPolicy
from canter.core.agent import About, Update
from canter.core.experience import Step
from canter.core.options import Positive, Real, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED
from canter.maths.averages import masked_mean
from canter.maths.trust_region import Scalar, Vector, conjugate_gradient, natural_step


class Effects(NamedTuple):
    """What a step of the policy's weights does, as means over the rollout."""

    gain: Scalar
    cost: Scalar
    kl: Scalar
    entropy: Scalar


class Region(NamedTuple):
    """The neighbourhood of the present policy."""

    effects: Callable[[Vector], Effects]
    gradient: Callable[[str], tuple[Vector, Vector]]  # of an effect, and H⁻¹ times it
    delta: float


class TrustRegion(OnPolicy, CriticLearner):
    # Only the critics have a step size.
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    n_epochs: Size = 5
    """Passes of the critics over each rollout."""
    learning_rate: ScheduledAmount = constant(1e-3)
    """Adam's step size, for the critics."""
    normalize_advantage: bool = True
    """Standardise the advantages of each rollout."""
    target_kl: ScheduledAmount = linear(0.02, 0.002)
    """The paper's δ: the largest mean KL between the policies before and after a step."""
    cg_max_steps: Size = 10
    """Iterations of the conjugate-gradient method."""
    cg_damping: Positive = 0.1
    """Added to the diagonal of the Fisher matrix."""
    line_search_shrinking_factor: Annotated[Real, Field(gt=0, lt=1)] = 0.8
    """What a rejected step is multiplied by."""
    line_search_max_iter: Size = 15
    """Tries, after which the policy stays as it is."""

    def full_step(self, state: PolicyState, region: Region) -> Vector:
        return natural_step(*region.gradient("gain"), region.delta)

    def accepts(self, state: PolicyState, effects: Effects) -> Bool[Array, ""]:
        """Whether a step within the region is good."""
        return effects.gain > 0

    def after_step(self, state: PolicyState, effects: Effects) -> PolicyState:
        return state

    def loss(self, model: ActorCritic, batch: Examples, clock: Clock) -> Losses:
        losses = critic_losses(model, batch)
        return jnp.sum(jnp.stack([*losses.values()])), losses

    def effects(self, model: ActorCritic, batch: Examples, clock: Clock) -> Effects:
        def mean(values: Array) -> Scalar:
            return masked_mean(values, batch.obs.alive)

        policy = present_policy(model, batch)
        shift, entropy = jnp.expm1(log_ratio(policy, batch)), mean(policy.entropy())
        bonus = self.ent_coef(clock) * (entropy - mean(batch.policy.entropy()))
        costs = jnp.zeros_like(shift) if batch.cost_advantage is None else batch.cost_advantage
        gain, cost = mean(shift * batch.advantage) + bonus, mean(shift * (costs - mean(costs)))
        return Effects(gain, cost, mean(batch.policy.kl(policy)), entropy)  # type: ignore[arg-type]

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = self.standardized(self.examples(state, rollout))
        weights, unravel = ravel_pytree(
            {"actor": state.model.actor, "log_std": state.model.log_std}
        )
        still = jnp.zeros_like(weights)

        def moved(step: Vector) -> ActorCritic:
            return replace(state.model, **unravel(weights + step))

        def effects(step: Vector) -> Effects:
            return self.effects(moved(step), batch, clock)

        _, fisher = jax.linearize(jax.grad(lambda step: effects(step).kl), still)

        def gradient(effect: str) -> tuple[Vector, Vector]:
            g = jax.grad(lambda step: getattr(effects(step), effect))(still)
            damped = lambda x: fisher(x) + self.cg_damping * x  # noqa: E731
            return g, conjugate_gradient(damped, g, self.cg_max_steps)

        region = Region(effects, gradient, self.target_kl(clock))
        step, outcome = self._line_search(state, region, self.full_step(state, region))
        stepped = self.after_step(state._replace(model=moved(step)), outcome)
        loss = partial(self.loss, clock=clock)
        fitted = self.epochs(self.n_epochs, stepped, batch, loss, key, clock)
        metrics = {
            "loss/policy": -outcome.gain,
            "policy/kl": outcome.kl,
            "policy/entropy": outcome.entropy,
        }
        return Update(fitted.state, fitted.metrics | metrics)

    def _line_search(
        self, state: PolicyState, region: Region, full: Vector
    ) -> tuple[Vector, Effects]:
        def attempt(carried: tuple) -> tuple:
            tries = carried[0]
            giving_up = tries == self.line_search_max_iter
            step = jnp.where(giving_up, 0, self.line_search_shrinking_factor**tries * full)
            effects = region.effects(step)
            good = (effects.kl <= region.delta) & self.accepts(state, effects)
            return tries + 1, good | giving_up, step, effects

        first = jnp.int32(0), jnp.array(False), full, Effects(*jnp.zeros(4))
        return jax.lax.while_loop(lambda carried: ~carried[1], attempt, first)[2:]


@final
class TRPO(TrustRegion):
    about: ClassVar = About("trpo", "policy", "Schulman et al. 2015", UNMIXED)
