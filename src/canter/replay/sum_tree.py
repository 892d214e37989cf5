"""A tree of sums for prioritised replay (Schaul et al. 2016): O(log n) to draw or to change."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

# A wide tree is shallow, and the number of operations counts for more here than their size.
FAN_OUT = 32


class SumTree(NamedTuple):
    """`levels[0]` holds the masses. Each entry of a later level sums one row of the one before."""

    levels: tuple[Float[Array, "rows fan_out"], ...]

    @classmethod
    def empty(cls, size: int) -> Self:
        levels: list[Array] = []
        while size > 1 or not levels:
            size = -(-size // FAN_OUT)
            levels.append(jnp.zeros((size, FAN_OUT)))
        return cls(tuple(levels))

    @property
    def total(self) -> Float[Array, ""]:
        return self.levels[-1].sum()

    def set(
        self, index: Int[Array, " n"], mass: Float[Array, " n"], where: Array | None = None
    ) -> "SumTree":
        if where is not None:  # what is written out of range is dropped
            index = jnp.where(where, index, jnp.iinfo(jnp.int32).max)
        levels = []
        for level in self.levels:
            index, column = index // FAN_OUT, index % FAN_OUT
            levels.append(level.at[index, column].set(mass))
            # Summed afresh, not adjusted, so that rounding errors cannot pile up.
            mass = levels[-1][index].sum(-1)
        return SumTree(tuple(levels))

    def draw(self, key: PRNGKeyArray, count: int) -> tuple[Int[Array, " n"], Float[Array, " n"]]:
        """Return indices in proportion to their mass, and that mass. One without mass is never
        drawn.

        The mass comes from the descent: for a later read of its own, XLA would copy the tree.
        """
        index = jnp.zeros(count, jnp.int32)
        shares = jax.random.uniform(key, (len(self.levels), count, 1))
        for level, share in zip(reversed(self.levels), shares, strict=True):
            masses = level[index]
            through = jnp.cumsum(masses, axis=-1)
            before = jnp.pad(through[:, :-1], ((0, 0), (1, 0)))
            reached = (masses > 0) & (before <= share * through[:, -1:])
            column = jnp.where(reached, jnp.arange(FAN_OUT), 0).max(-1)
            index = index * FAN_OUT + column
        return index, masses[jnp.arange(count), column]
