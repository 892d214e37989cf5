"""Multi-head attention (Vaswani et al. 2017), and a causal transformer made of it."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import AnyArray, namespace
from canter.maths.distributions import ILLEGAL_LOGIT
from canter.nets.layers import LayerNorm, Linear

QUIET = 0.01  # the first gain of what a block adds, so that it starts near the identity

Tokens = Float[Array, "*batch tokens size"]
Heeded = Bool[Array, "*batch asking asked"]


def sinusoidal_encoding(position: AnyArray, size: int) -> Float[Array, "*positions size"]:
    """Return sines and cosines of a position, with periods from 2π to 20,000π."""
    angles = position[..., None] * 1e-4 ** (np.arange(size) // 2 * 2 / size)
    return jnp.asarray(namespace(angles).sin(angles + np.arange(size) % 2 * np.pi / 2), jnp.float32)


class Attention(eqx.Module):
    query: Linear
    key_value: Linear
    output: Linear
    heads: int = eqx.field(static=True)

    def __init__(self, size: int, heads: int, key: PRNGKeyArray):
        keys = jax.random.split(key, 3)
        self.query, self.output = Linear(size, size, keys[0]), Linear(size, size, keys[1], QUIET)
        self.key_value, self.heads = Linear(size, 2 * size, keys[2]), heads

    def __call__(self, asking: Tokens, asked: Tokens, heeded: Heeded) -> Tokens:
        """A token that attends to none gets zero."""
        parts = self.query(asking), *jnp.split(self.key_value(asked), 2, axis=-1)
        query, key, value = (x.reshape(*x.shape[:-1], self.heads, -1) for x in parts)
        scores = jnp.einsum("...ihd,...jhd->...hij", query, key) / key.shape[-1] ** 0.5
        weights = jax.nn.softmax(jnp.where(heeded[..., None, :, :], scores, ILLEGAL_LOGIT))
        mixed = jnp.einsum("...hij,...jhd->...ihd", weights, value).reshape(asking.shape)
        return jnp.where(heeded.any(-1, keepdims=True), self.output(mixed), 0)


class CausalBlock(eqx.Module):
    attention: Attention
    inner: Linear
    outer: Linear
    norms: tuple[LayerNorm, LayerNorm]

    def __init__(self, size: int, heads: int, key: PRNGKeyArray):
        keys = jax.random.split(key, 3)
        self.attention = Attention(size, heads, keys[0])
        self.inner, self.outer = Linear(size, 4 * size, keys[1]), Linear(4 * size, size, keys[2])
        self.norms = LayerNorm(size), LayerNorm(size)


class CausalTransformer(eqx.Module):
    """This is GPT-2's blocks (Radford et al. 2019). It adds no positions of its own."""

    blocks: tuple[CausalBlock, ...]
    norms: tuple[LayerNorm, LayerNorm]

    def __init__(self, size: int, layers: int, heads: int, key: PRNGKeyArray):
        self.blocks = tuple(CausalBlock(size, heads, own) for own in jax.random.split(key, layers))
        self.norms = LayerNorm(size), LayerNorm(size)

    def __call__(
        self,
        x: Tokens,
        exists: Bool[Array, "*batch tokens"],
        dropout: tuple[float, PRNGKeyArray] | None = None,
    ) -> Tokens:
        heeded, count = np.tri(x.shape[-2], dtype=bool) & exists[..., None, :], len(self.blocks)
        kept = jnp.ones(1 + 2 * count)
        if dropout is not None:
            rate, key = dropout
            kept = (jax.random.bits(key, (1 + 2 * count, *x.shape), "u1") >= 256 * rate) / (
                1 - rate
            )
        x = kept[-1] * self.norms[0](x)
        for index, block in enumerate(self.blocks):
            y = block.norms[0](x)
            x += kept[index] * block.attention(y, y, heeded)
            x += kept[count + index] * block.outer(jax.nn.relu(block.inner(block.norms[1](x))))
        return self.norms[1](x)
