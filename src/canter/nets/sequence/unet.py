"""A U-Net along time, told the level of noise (Janner et al. 2022).

It normalises each position by itself and has SiLU, where the paper has groups and Mish.
"""

from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from canter.nets.layers import LayerNorm, Linear
from canter.nets.sequence.attention import sinusoidal_encoding

KERNEL, LEVEL_FEATURES = 3, 16

Series = Float[Array, "batch time channels"]
Levels = Int[Array, " batch"]


def _neighbours(x: Series) -> Series:
    """Put neighbours side by side, so that a dense layer is a convolution."""
    padded = jnp.pad(x, ((0, 0), (KERNEL // 2, KERNEL // 2), (0, 0)))
    return jnp.concatenate([padded[:, n : n + x.shape[1]] for n in range(KERNEL)], axis=-1)


class Block(eqx.Module):
    first: Linear
    second: Linear
    from_level: Linear
    skip: Linear
    norms: tuple[LayerNorm, LayerNorm]

    def __init__(self, inputs: int, width: int, key: PRNGKeyArray):
        sizes = KERNEL * inputs, KERNEL * width, LEVEL_FEATURES, inputs
        layers = map(Linear, sizes, [width] * 4, jax.random.split(key, 4))
        self.first, self.second, self.from_level, self.skip = layers
        self.norms = LayerNorm(width), LayerNorm(width)

    def __call__(self, x: Series, level: Levels) -> Series:
        y = jax.nn.silu(self.norms[0](self.first(_neighbours(x))))
        y += self.from_level(sinusoidal_encoding(level, LEVEL_FEATURES))[:, None]
        return self.skip(x) + jax.nn.silu(self.norms[1](self.second(_neighbours(y))))


class Descent(eqx.Module):
    """This is a block for each width. Before each but the first, pairs of steps become one."""

    blocks: tuple[Block, ...]

    def __init__(self, channels: int, widths: tuple[int, ...], key: PRNGKeyArray):
        inputs = channels, *(2 * width for width in widths[:-1])
        self.blocks = tuple(map(Block, inputs, widths, jax.random.split(key, len(widths))))

    def __call__(self, x: Series, level: Levels) -> list[Series]:
        found = [self.blocks[0](x, level)]
        for block in self.blocks[1:]:
            found.append(block(found[-1].reshape(len(x), found[-1].shape[1] // 2, -1), level))
        return found


class UNet(eqx.Module):
    down: Descent
    up: tuple[Block, ...]
    output: Linear

    def __init__(self, channels: int, widths: tuple[int, ...], key: PRNGKeyArray):
        down_key, output_key, *keys = jax.random.split(key, 1 + len(widths))
        self.down = Descent(channels, widths, down_key)
        joined = (fine + coarse for fine, coarse in pairwise(widths))
        self.up = tuple(map(Block, joined, widths, keys))
        self.output = Linear(widths[0], channels, output_key)

    def __call__(self, x: Series, level: Levels) -> Series:
        *finer, x = self.down(x, level)
        for block, fine in zip(self.up[::-1], finer[::-1], strict=True):
            x = block(jnp.concatenate([fine, x.repeat(2, axis=1)], axis=-1), level)
        return self.output(x)


class Judge(eqx.Module):
    """This is the first half of a U-Net, and one number for the whole series."""

    down: Descent
    output: Linear

    def __init__(self, channels: int, length: int, widths: tuple[int, ...], key: PRNGKeyArray):
        down_key, output_key = jax.random.split(key)
        self.down = Descent(channels, widths, down_key)
        self.output = Linear((length >> (len(widths) - 1)) * widths[-1], 1, output_key)

    def __call__(self, x: Series, level: Levels) -> Float[Array, " batch"]:
        return self.output(self.down(x, level)[-1].reshape(len(x), -1))[:, 0]
