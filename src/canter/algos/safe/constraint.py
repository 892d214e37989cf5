"""The options and the multipliers that constrained algorithms share.

Each class here stands first among an algorithm's parents, and supplies the learner's
`first_multiplier` and `cost_phases`.
"""

from abc import abstractmethod
from functools import partial
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.core.agent import Ended, Logged, Phase, Update
from canter.core.experience import Obs, Survey, Totals
from canter.core.options import NonNegative, Options, Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.maths.episode_costs import RecentCost, excess

Scalar = Float[Array, ""]

STARTS_IN_A_BATCH = 64


class Constrained(Options):
    cost_limit: NonNegative | None = None
    """The most that an episode may cost on average, undiscounted."""
    cost_margin: Annotated[Share, Field(lt=1)] = 0.1
    """Aim this share below the limit. Costs settle around the aim, so half lie above it."""

    @property
    def aim(self) -> Any:
        assert self.cost_limit is not None
        return self.cost_limit * (1 - self.cost_margin)


class Multiplier(NamedTuple):
    value: Scalar
    recent: RecentCost | None = None  # of the episodes played, so only online
    integral: Scalar | None = None  # only under PID control


class Lagrangian(Constrained):
    multiplier_init: NonNegative = 1.0
    """The first weight of cost. From 0, a policy can settle before cost begins to count."""
    multiplier_max: Positive = 1000.0
    """The largest weight of cost against reward."""
    multiplier_rate: ScheduledAmount = constant(0.05)
    """The multiplier moves by this times the excess, as a share of the aim or the larger cost."""

    def ascended(self, value: Scalar, error: Scalar, clock: Clock) -> Scalar:
        return jnp.clip(value + self.multiplier_rate(clock) * error, 0, self.multiplier_max)


class EpisodeLagrangian(Lagrangian):
    """The multiplier follows the cost of the episodes played. It holds until some have ended."""

    multiplier_init: NonNegative = 0.3
    multiplier_rate: ScheduledAmount = linear(0.1, 0.02)
    cost_window: Size = 1000
    """Steps of finished episodes, at least, that each estimate of their cost rests on."""

    def first_multiplier(self) -> Multiplier:
        return Multiplier(jnp.float32(self.multiplier_init), RecentCost.unknown())

    def cost_phases(self) -> tuple[Phase, ...]:
        return (Phase("multiplier", self._follow_episodes, Ended(), gradient_steps=0),)

    def respond(self, multiplier: Multiplier, recent: RecentCost, clock: Clock) -> Multiplier:
        """To a new estimate of the cost."""
        error = excess(recent.cost, self.aim, recent.level)
        return multiplier._replace(value=self.ascended(multiplier.value, error, clock))

    def _follow_episodes(
        self, state: Any, ended: Totals, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        before = state.multiplier
        recent, is_new = before.recent.add(ended, self.cost_window)
        after = jax.tree.map(
            partial(jnp.where, is_new), self.respond(before, recent, clock), before
        )._replace(recent=recent)
        return Update(state._replace(multiplier=after), {"multiplier": after.value})


class CriticLagrangian(Lagrangian):
    """The multiplier follows the cost critic at the first states of the data's episodes.

    The critic's estimate is discounted and the limit is not, so the limit is converted first.
    """

    n_cost_critics: ClassVar[int] = 2

    cost_margin: Annotated[Share, Field(lt=1)] = 0.2
    """Aim this share below the limit, since no episode is played to correct the estimate."""
    tau: Share = 0.05
    """How far the targets move in a step. A critic that lags makes the multiplier swing."""
    multiplier_rate: ScheduledAmount = constant(0.003)
    multiplier_interval: Size = 20
    """Gradient steps between updates of the multiplier."""

    @abstractmethod
    def expected_cost(self, model: Any, obs: Obs) -> Float[Array, " batch"]:
        """Discounted, under the policy."""

    def first_multiplier(self) -> Multiplier:
        return Multiplier(jnp.float32(self.multiplier_init))

    def cost_phases(self) -> tuple[Phase, ...]:
        data, every = Logged(STARTS_IN_A_BATCH, starts=True), self.multiplier_interval
        return (Phase("multiplier", self.follow_critic, data, every=every, gradient_steps=0),)

    def follow_critic(self, state: Any, survey: Survey, key: PRNGKeyArray, clock: Clock) -> Update:
        cost = self.expected_cost(state.model, survey.starts).mean() / survey.value_per_cost
        value = self.ascended(state.multiplier.value, excess(cost, self.aim, cost), clock)
        metrics = {"multiplier": value, "critic/episode_cost": cost}
        return Update(state._replace(multiplier=Multiplier(value)), metrics)
