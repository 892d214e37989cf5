"""From one vector back to an observation of any space."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.core.spaces import pick
from canter.nets.encoders import Encoder, Features, ImageEncoder
from canter.nets.layers import Convolution, Linear

COARSEST, FEWEST_CHANNELS = 6, 8  # the longest side of the first grid; channels of the last


class ImageDecoder(eqx.Module):
    """This is a coarse grid, doubled by each convolution until it covers the image (Shi et al.
    2016).
    """

    grid: Linear
    convolutions: tuple[Convolution, ...]
    sides: tuple[int, int] = eqx.field(static=True)  # of the grid

    def __init__(self, inputs: int, shape: tuple[int, ...], key: PRNGKeyArray):
        height, width, colours = shape
        doublings = max(((max(height, width) - 1) // COARSEST).bit_length(), 1)
        self.sides = -(-height >> doublings), -(-width >> doublings)
        channels = [*(FEWEST_CHANNELS << n for n in range(doublings, 0, -1)), colours]
        grid_key, *keys = jax.random.split(key, 1 + doublings)
        self.grid = Linear(inputs, self.sides[0] * self.sides[1] * channels[0], grid_key)
        layers = zip(channels, channels[1:], keys, strict=False)
        self.convolutions = tuple(Convolution(a, 4 * b, 3, 1, own) for a, b, own in layers)

    def __call__(self, x: Float[Array, "rows inputs"]) -> Float[Array, "rows y x colours"]:
        x = self.grid(x).reshape(len(x), *self.sides, -1)
        for convolution in self.convolutions:
            rows, height, width, _ = x.shape
            x = convolution(jnp.pad(jax.nn.silu(x), ((0, 0), (1, 1), (1, 1), (0, 0))))
            x = x.reshape(rows, height, width, 2, 2, -1).swapaxes(2, 3)
            x = x.reshape(rows, 2 * height, 2 * width, -1)
        return x


class Decoder(eqx.Module):
    """This is the mirror of an `Encoder`, with a part for each of its parts."""

    parts: tuple[Linear | ImageDecoder, ...]

    def __init__(self, encoder: Encoder, inputs: int, key: PRNGKeyArray):
        keys = jax.random.split(key, len(encoder.parts))
        self.parts = tuple(
            ImageDecoder(inputs, part.pixel_shape, own)
            if isinstance(part, ImageEncoder)
            else Linear(inputs, part.size, own)
            for part, own in zip(encoder.parts, keys, strict=True)
        )

    def error(self, encoder: Encoder, x: Features, value: Tree) -> Float[Array, "*batch"]:
        """Return the squared error, summed over the pixels and the other parts' features."""
        rows, total = x.reshape(-1, x.shape[-1]), jnp.zeros(x.shape[:-1])
        for own, (part, path) in zip(self.parts, encoder.with_paths, strict=True):
            if isinstance(part, ImageEncoder):
                height, width, _ = part.pixel_shape
                missed = own(rows)[:, :height, :width] - part.pixels(pick(value, path))
            else:
                missed = own(x) - part(pick(value, path))
            total += (missed**2).reshape(*total.shape, -1).sum(-1)
        return total
