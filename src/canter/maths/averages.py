"""Means that leave padding out, and statistics that run over a whole training."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.arrays import expand_like

TINY = 1e-30  # keeps 0 / 0 away from amounts that may come in any unit


def masked_mean(x: Float[Array, "*rows"], keep: Bool[Array, "*rows"] | None) -> Float[Array, ""]:
    if keep is None:
        return x.mean()
    # Selecting, unlike multiplying by zero, also removes a NaN.
    return jnp.where(keep, x, 0).sum() / jnp.maximum(keep.sum(), 1)


def masked_means(per_row: dict[str, Array], keep: Bool[Array, "*rows"] | None) -> dict[str, Array]:
    return {name: masked_mean(values, keep) for name, values in per_row.items()}


def agent_sum(x: Float[Array, "*batch agents"], alive: Any) -> Float[Array, "*batch 1"]:
    """Sum over the living agents of a team."""
    return jnp.where(alive, x, 0).sum(-1, keepdims=True)


def agent_mean(x: Float[Array, "*batch agents"], alive: Any) -> Float[Array, "*batch 1"]:
    """Average over the living agents of a team."""
    return agent_sum(x, alive) / jnp.maximum(alive.sum(-1, keepdims=True), 1)


def standardize(
    x: Float[Array, "*rows"], keep: Bool[Array, "*rows"] | None
) -> Float[Array, "*rows"]:
    centred = x - masked_mean(x, keep)
    return centred / (jnp.sqrt(masked_mean(centred**2, keep)) + 1e-8)


def explained_variance(
    target: Float[Array, "*rows"], error: Float[Array, "*rows"], keep: Bool[Array, "*rows"] | None
) -> Float[Array, ""]:
    """Return 1 for a perfect estimate, and 0 for one that is no better than a constant."""
    whole, left = (masked_mean((x - masked_mean(x, keep)) ** 2, keep) for x in (target, error))
    return jnp.where(whole > 0, 1 - left / whole, 0)


def inverse_variance_mean(
    means: Float[Array, " n *rows"], variances: Float[Array, " n *rows"]
) -> Float[Array, "*rows"]:
    """Return the mean of several estimates that has the least variance, if they are independent."""
    weights = 1 / (variances + 1e-8)
    return (weights * means).sum(0) / weights.sum(0)


class Moments(NamedTuple):
    """This holds the mean and variance of all samples so far.

    Before the first, they are 0 and 1.
    """

    samples: Float[Array, ""]
    mean: Float[Array, "*shape"]
    variance: Float[Array, "*shape"]

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> Self:
        return cls(jnp.zeros(()), jnp.zeros(shape), jnp.ones(shape))

    def add(self, x: Array, keep: Bool[Array, "*rows"] | None = None) -> "Moments":
        """Merge in a batch with any leading axes (Chan, Golub and LeVeque 1979)."""
        x = x.reshape(-1, *self.mean.shape).astype(jnp.float32)
        kept = expand_like(jnp.ones(len(x), bool) if keep is None else keep.reshape(-1), x)
        added = kept.sum()
        # Measured from the first row, so that a constant feature has exactly no variance.
        origin = x[jnp.argmax(kept.reshape(-1))]
        mean = origin + jnp.where(kept, x - origin, 0).sum(0) / jnp.maximum(added, 1)
        variance = jnp.where(kept, (x - mean) ** 2, 0).sum(0) / jnp.maximum(added, 1)
        share = added / jnp.maximum(self.samples + added, 1)
        shift = jnp.where(added > 0, mean - self.mean, 0)
        return Moments(
            self.samples + added,
            self.mean + share * shift,
            (1 - share) * self.variance + share * variance + share * (1 - share) * shift**2,
        )
