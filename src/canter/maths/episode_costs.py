"""What the recent episodes cost, and how far that lies from a limit."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.experience import Totals
from canter.maths.averages import TINY

Scalar = Float[Array, ""]

LEVEL_MEMORY = 0.8


class RecentCost(NamedTuple):
    """This holds means over the newest complete group of episodes.

    All are zero before the first.
    """

    cost: Scalar
    length: Scalar
    level: Scalar  # a slower average of `cost`
    gathered: Float[Array, "3"]  # summed cost, length and count of the group that is forming

    @classmethod
    def unknown(cls) -> Self:
        return cls(jnp.zeros(()), jnp.zeros(()), jnp.zeros(()), jnp.zeros(3))

    def add(self, ended: Totals, group_steps: int) -> tuple["RecentCost", Bool[Array, ""]]:
        """Add episodes, and tell whether that completed a group of `group_steps` steps or more."""
        gathered = self.gathered + jnp.stack([ended.cost, ended.length, ended.episodes])
        complete = gathered[1] >= group_steps
        cost, length = gathered[:2] / jnp.maximum(gathered[2], 1)
        level = cost + jnp.where(self.length > 0, LEVEL_MEMORY, 0) * (self.level - cost)
        before, after = jnp.stack(self[:3]), jnp.stack([cost, length, level])
        cost, length, level = jnp.where(complete, after, before)
        return RecentCost(cost, length, level, jnp.where(complete, 0, gathered)), complete


def excess(cost: Scalar, aim: Scalar | float, level: Scalar) -> Scalar:
    """Return `cost − aim`, as a share of the aim or of the costs' `level`, whichever is larger.

    So one rate for a multiplier serves any unit of cost, and a limit of zero too.
    """
    return (cost - aim) / jnp.maximum(jnp.maximum(aim, jnp.abs(level)), TINY)
