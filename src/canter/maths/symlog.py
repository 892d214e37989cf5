"""Regression on numbers of any size (Hafner et al. 2023, "Symlog predictions")."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

WIDEST = 20.0  # the outermost bins, in symlog units


def symlog(x: Array) -> Array:
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


def symexp(x: Array) -> Array:
    return jnp.where(x < 0, -1, 1) * jnp.expm1(jnp.where(x < 0, -x, x))  # its slope at 0 is 1


def two_hot(x: Float[Array, "*rows"], count: int) -> Float[Array, "*rows count"]:
    """Return weights on the two bins nearest to symlog(x), whose mean is that number (equation
    9).
    """
    place = (jnp.clip(symlog(x), -WIDEST, WIDEST) + WIDEST) * ((count - 1) / (2 * WIDEST))
    return jnp.maximum(1 - jnp.abs(place[..., None] - jnp.arange(count)), 0)


def leaning_to_zero(count: int) -> Float[Array, " count"]:
    """Return logits to start from.

    Else a head first spends its hidden units on ruling out far bins.
    """
    return -2 * jnp.abs(jnp.linspace(-WIDEST, WIDEST, count))


class TwoHot(NamedTuple):
    """This is a distribution over evenly spaced bins in symlog units."""

    logits: Float[Array, "*rows bins"]

    def mean(self) -> Float[Array, "*rows"]:
        """This is equation 8."""
        bins = jnp.linspace(-WIDEST, WIDEST, self.logits.shape[-1])
        return symexp((jax.nn.softmax(self.logits) * bins).sum(-1))

    def loss(self, *targets: Float[Array, "*rows"]) -> Float[Array, "*rows"]:
        """This is equation 10, summed over the targets."""
        wanted = sum(two_hot(jax.lax.stop_gradient(x), self.logits.shape[-1]) for x in targets)
        return -(wanted * jax.nn.log_softmax(self.logits)).sum(-1)
