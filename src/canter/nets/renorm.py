"""Batch renormalisation (Ioffe 2017), and a critic that has it before each dense layer."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.arrays import Tree
from canter.nets.layers import Linear
from canter.nets.network import Network, Outputs

MOMENTUM, EPSILON = 0.99, 1e-3
LARGEST_RATIO, LARGEST_SHIFT = 3.0, 5.0  # the paper's r_max and d_max

Rows = Float[Array, "*batch size"]


class Renorm(eqx.Module):
    scale: Float[Array, " size"]
    shift: Float[Array, " size"]
    mean: Float[Array, " size"]  # running, like the variance; no gradient reaches either
    variance: Float[Array, " size"]

    @classmethod
    def before(cls, layer: Linear) -> Self:
        ones, zeros = jnp.ones(len(layer.weight)), jnp.zeros(len(layer.weight))
        return cls(ones, zeros, zeros, ones)

    def __call__(self, x: Rows) -> Rows:
        mean, variance = jax.lax.stop_gradient((self.mean, self.variance))
        return (x - mean) * (jax.lax.rsqrt(variance + EPSILON) * self.scale) + self.shift

    def on_batch(self, x: Float[Array, "rows size"], warm: Bool[Array, ""]) -> tuple[Rows, Self]:
        """Apply algorithm 1, and also return the layer with its statistics moved.

        Until `warm`, plain batch norm.
        """
        mean = x.mean(0)
        variance = ((x - mean) ** 2).mean(0)
        spread, usual = jnp.sqrt(variance + EPSILON), jnp.sqrt(self.variance + EPSILON)
        ratio = jnp.where(warm, jnp.clip(spread / usual, 1 / LARGEST_RATIO, LARGEST_RATIO), 1)
        offset = jnp.where(
            warm, jnp.clip((mean - self.mean) / usual, -LARGEST_SHIFT, LARGEST_SHIFT), 0
        )
        ratio, offset = jax.lax.stop_gradient((ratio, offset))
        moved = replace(
            self,
            mean=MOMENTUM * self.mean + (1 - MOMENTUM) * mean,
            variance=MOMENTUM * self.variance + (1 - MOMENTUM) * variance,
        )
        return (x - mean) * (ratio / spread * self.scale) + (
            offset * self.scale + self.shift
        ), moved


class RenormCritic(eqx.Module):
    network: Network
    norms: tuple[Renorm, ...]

    @classmethod
    def of(cls, network: Network) -> Self:
        return cls(network, tuple(map(Renorm.before, (*network.hidden, network.output))))

    def __call__(self, value: Tree, action: Array) -> Outputs:
        """Normalise with the running statistics."""
        return self.on_batch(value, action, None)[0]

    def on_batch(
        self, value: Tree, action: Array, warm: Bool[Array, ""] | None
    ) -> tuple[Outputs, tuple[Renorm, ...]]:
        """Normalise with the statistics of the batch, unless `warm` is None.

        Also the moved norms.
        """
        network = self.network
        moved: list[Renorm] = []
        x = jnp.concatenate([network.encoder(value), action], axis=-1)
        for norm, layer in zip(self.norms, (*network.hidden, network.output), strict=True):
            x = getattr(jax.nn, network.activation)(x) if moved else x
            x, norm = (norm(x), norm) if warm is None else norm.on_batch(x, warm)
            x = layer(x)
            moved.append(norm)
        return x, tuple(moved)

    def with_statistics(self, moved: tuple[Renorm, ...]) -> Self:
        pairs = zip(self.norms, moved, strict=True)
        norms = (replace(own, mean=new.mean, variance=new.variance) for own, new in pairs)
        return replace(self, norms=tuple(norms))
