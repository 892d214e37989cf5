"""Constraints on the cost of an episode, as parts that a learner holds.

A constraint keeps the learner's `state.multiplier` up to date in a phase of its own, and says how
cost enters the actor's objective. The learner supplies the cost critics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.core.algorithm import Ended, Logged, Phase, Update
from canter.core.experience import Obs, Survey, Totals
from canter.core.options import NonNegative, Options, Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.maths.episode_costs import RecentCost, excess
from canter.maths.losses import lagrangian
from canter.maths.trust_region import Scalar

STARTS_IN_A_BATCH = 64


class CostLimitOptions(Options):
    cost_limit: NonNegative | None = None
    """The most that an episode may cost on average, undiscounted."""
    cost_margin: Annotated[Share, Field(lt=1)] = 0.1
    """Aim this share below the limit. Costs settle around that target, so half lie above it."""


class MultiplierOptions(CostLimitOptions):
    multiplier_init: NonNegative = 1.0
    """The initial Lagrange multiplier. From 0, a policy can settle before cost begins to count."""
    multiplier_max: Positive = 1000.0
    """The largest Lagrange multiplier, which is the weight of cost against reward."""
    multiplier_rate: ScheduledAmount = constant(0.05)
    """Learning rate of the multiplier, on the excess cost as a share of the target or the cost."""


class LagrangianOptions(MultiplierOptions):
    multiplier_init: NonNegative = 0.3
    multiplier_rate: ScheduledAmount = linear(0.1, 0.02)
    cost_window: Size = 1000
    """Steps of finished episodes, at least, that each estimate of their cost rests on."""


class PIDOptions(LagrangianOptions):
    multiplier_rate: ScheduledAmount = constant(0.03)
    """The integral gain."""
    proportional_gain: NonNegative = 0.25
    """Weight of the present excess of cost."""
    derivative_gain: NonNegative = 0.1
    """Weight of a rise in cost. A fall does not count."""


class OfflineLagrangianOptions(MultiplierOptions):
    cost_margin: Annotated[Share, Field(lt=1)] = 0.2
    """Aim this share below the limit, since no episode is played to correct the estimate."""
    tau: Share = 0.05
    """Rate of the Polyak update. A cost critic that lags makes the multiplier swing."""
    multiplier_rate: ScheduledAmount = constant(0.003)
    multiplier_interval: Size = 20
    """Gradient steps between updates of the multiplier."""


class Multiplier(NamedTuple):
    value: Scalar
    recent: RecentCost | None = None  # of the episodes played, so only online
    integral: Scalar | None = None  # only under PID control


def cost_target(options: CostLimitOptions) -> Any:
    assert options.cost_limit is not None
    return options.cost_limit * (1 - options.cost_margin)


def dual_ascent(options: MultiplierOptions, value: Scalar, error: Scalar, clock: Clock) -> Scalar:
    return jnp.clip(value + options.multiplier_rate(clock) * error, 0, options.multiplier_max)


class Constraint:
    """This base is the absence of a constraint."""

    n_cost_critics = 0

    def initial_multiplier(self) -> Any:
        return None

    def phases(self) -> tuple[Phase, ...]:
        return ()

    def objective(self, gain: Array, cost: Any, multiplier: Any) -> Array:
        """Return what the actor maximises, from values or advantages of reward and of cost."""
        return gain


@dataclass(frozen=True)
class Lagrangian(Constraint):
    """The multiplier follows the cost of the episodes played (Ray, Achiam and Amodei 2019).

    So the limit holds even where the cost critic errs. It waits until some episodes have ended.
    """

    options: LagrangianOptions
    rescales: bool = True  # by 1 / (1 + λ), which would upset the balance with an entropy bonus

    n_cost_critics = 1

    def initial_multiplier(self) -> Multiplier:
        return Multiplier(jnp.float32(self.options.multiplier_init), RecentCost.unknown())

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("multiplier", self.update, Ended(), gradient_steps=0),)

    def objective(self, gain: Array, cost: Any, multiplier: Multiplier) -> Array:
        if self.rescales:
            return lagrangian(gain, cost, multiplier.value)
        return gain - multiplier.value * cost

    def next_multiplier(self, last: Multiplier, recent: RecentCost, clock: Clock) -> Multiplier:
        error = excess(recent.cost, cost_target(self.options), recent.level)
        return last._replace(value=dual_ascent(self.options, last.value, error, clock))

    def update(self, state: Any, ended: Totals, key: PRNGKeyArray, clock: Clock) -> Update:
        last = state.multiplier
        recent, is_new = last.recent.add(ended, self.options.cost_window)
        moved = self.next_multiplier(last, recent, clock)
        multiplier = jax.tree.map(partial(jnp.where, is_new), moved, last)._replace(recent=recent)
        return Update(state._replace(multiplier=multiplier), {"multiplier": multiplier.value})


@dataclass(frozen=True)
class PIDLagrangian(Lagrangian):
    """The multiplier is a PID controller's output (Stooke, Achiam and Abbeel 2020).

    Plain dual ascent is integral control, and overshoots. The other two terms damp it.
    """

    options: PIDOptions

    def initial_multiplier(self) -> Multiplier:
        first = super().initial_multiplier()
        return first._replace(integral=first.value)

    def next_multiplier(self, last: Multiplier, recent: RecentCost, clock: Clock) -> Multiplier:
        """This is algorithm 2, with the rise measured from the slow average of the costs."""
        assert last.integral is not None
        options, target = self.options, cost_target(self.options)
        error = excess(recent.cost, target, recent.level)
        rise = jnp.maximum(error - excess(recent.level, target, recent.level), 0)
        integral = dual_ascent(options, last.integral, error, clock)
        value = options.proportional_gain * error + integral + options.derivative_gain * rise
        return last._replace(value=jnp.clip(value, 0, options.multiplier_max), integral=integral)


@dataclass(frozen=True)
class OfflineLagrangian(Constraint):
    """The multiplier follows the cost critic at the first states of the data's episodes.

    The critic's estimate is discounted and the limit is not, so the estimate is converted first.
    """

    options: OfflineLagrangianOptions
    cost_value: Callable[[Any, None, Obs], Float[Array, " batch"]]

    n_cost_critics = 2

    def initial_multiplier(self) -> Multiplier:
        return Multiplier(jnp.float32(self.options.multiplier_init))

    def phases(self) -> tuple[Phase, ...]:
        data, every = Logged(STARTS_IN_A_BATCH, starts=True), self.options.multiplier_interval
        return (Phase("multiplier", self.update, data, every=every, gradient_steps=0),)

    def objective(self, gain: Array, cost: Any, multiplier: Multiplier) -> Array:
        return gain - multiplier.value * cost

    def update(self, state: Any, survey: Survey, key: PRNGKeyArray, clock: Clock) -> Update:
        cost = self.cost_value(state.model, None, survey.starts).mean() / survey.value_per_cost
        error = excess(cost, cost_target(self.options), cost)
        value = dual_ascent(self.options, state.multiplier.value, error, clock)
        metrics = {"multiplier": value, "critic/episode_cost": cost}
        return Update(state._replace(multiplier=Multiplier(value)), metrics)
