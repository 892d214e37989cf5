"""From an observation of any space to one vector."""

import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.core.boxes import LARGE_IMAGE
from canter.core.spaces import CustomEncoded, Path, channel_axis, choices, is_image, leaves, pick
from canter.nets.custom_encoder import CustomEncoder
from canter.nets.layers import Convolution, LayerNorm, Linear

Features = Float[Array, "*batch features"]

# (channels, size, stride) of each layer, and the features at the end.
NATURE_CNN = ((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512  # Mnih et al. 2015; needs sides of 36
SMALL_CNN = ((16, 4, 2), (32, 3, 1)), 128  # needs sides of 8


class Encoded(NamedTuple):
    """It stands for an observation of which only the features are known, as an imagined one."""

    features: Features


def _batch_axes(x: Array, shape: tuple[int, ...]) -> tuple[int, ...]:
    return x.shape[: x.ndim - len(shape)]


class Flatten(eqx.Module):
    shape: tuple[int, ...] = eqx.field(static=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __call__(self, x: Array) -> Features:
        return x.reshape(*_batch_axes(x, self.shape), self.size).astype(jnp.float32)


class OneHot(eqx.Module):
    shape: tuple[int, ...] = eqx.field(static=True)
    counts: tuple[int, ...] = eqx.field(static=True)
    starts: tuple[int, ...] = eqx.field(static=True)

    @property
    def size(self) -> int:
        return sum(self.counts)

    def __call__(self, x: Array) -> Features:
        x = x.reshape(*_batch_axes(x, self.shape), len(self.counts)).astype(jnp.int32)
        element = np.repeat(np.arange(len(self.counts)), self.counts)
        value = np.concatenate(
            [start + np.arange(n) for start, n in zip(self.starts, self.counts, strict=True)]
        )
        return (x[..., element] == value).astype(jnp.float32)


class ImageEncoder(eqx.Module):
    convolutions: tuple[Convolution, ...]
    output: Linear
    norms: tuple[LayerNorm, ...]  # one for each layer, or none
    shape: tuple[int, ...] = eqx.field(static=True)
    channels_first: bool = eqx.field(static=True)
    brightest: float = eqx.field(static=True)

    def __init__(self, box: spaces.Box, key: PRNGKeyArray, layer_norm: bool = False):
        self.shape = box.shape
        self.channels_first = channel_axis(box.shape) == 0
        top = float(np.abs([box.low, box.high]).max())
        self.brightest = top if 0 < top < 2**16 else 1.0
        height, width, channels = self.pixel_shape
        layers, features = NATURE_CNN if min(height, width) >= LARGE_IMAGE else SMALL_CNN
        *layer_keys, output_key = jax.random.split(key, len(layers) + 1)
        convolutions = []
        for (outputs, size, stride), layer_key in zip(layers, layer_keys, strict=True):
            layer = Convolution(channels, outputs, size, stride, layer_key)
            height, width, channels = layer.side_after(height), layer.side_after(width), outputs
            convolutions.append(layer)
        self.convolutions = tuple(convolutions)
        self.output = Linear(height * width * channels, features, output_key)
        widths = *(outputs for outputs, _, _ in layers), features
        self.norms = tuple(map(LayerNorm, widths)) if layer_norm else ()

    @property
    def size(self) -> int:
        return len(self.output.bias)

    def _to_channels_last(self, images: Tree) -> Tree:
        if len(self.shape) == 2:
            return images[..., None]
        return images.transpose(0, 2, 3, 1) if self.channels_first else images

    @property
    def pixel_shape(self) -> tuple[int, ...]:
        return self._to_channels_last(np.empty((1, *self.shape), bool)).shape[1:]

    def pixels(self, image: Array) -> Float[Array, "rows y x channels"]:
        """Scale the pixels to at most 1, and join the batch axes."""
        return (
            self._to_channels_last(image.reshape(-1, *self.shape)).astype(jnp.float32)
            / self.brightest
        )

    def patches(self, image: Array) -> Float[Array, "rows y x channels"]:
        """Return the last convolution's output, with the batch axes joined."""
        x = self.pixels(image)
        for index, convolution in enumerate(self.convolutions):
            x = jax.nn.relu(self.norms[index](convolution(x)) if self.norms else convolution(x))
        return x

    def __call__(self, image: Array) -> Features:
        x = self.patches(image)
        x = self.output(x.reshape(len(x), -1))
        features = jax.nn.relu(self.norms[-1](x) if self.norms else x)
        return features.reshape(*_batch_axes(image, self.shape), self.size)


Part = Flatten | OneHot | ImageEncoder | CustomEncoder


class Encoder(eqx.Module):
    """Images go through a CNN, discrete values become one-hot, and all parts are joined."""

    parts: tuple[Part, ...]
    paths: tuple[Path, ...] = eqx.field(static=True)

    def __init__(self, space: spaces.Space, key: PRNGKeyArray, layer_norm: bool = False):
        found = leaves(space)
        self.paths = tuple(path for path, _ in found)
        self.parts = tuple(
            _encoder_of(leaf, jax.random.fold_in(key, index), layer_norm)
            for index, (_, leaf) in enumerate(found)
        )

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def with_paths(self) -> list[tuple[Part, Path]]:
        return list(zip(self.parts, self.paths, strict=True))

    def __call__(self, value: Tree) -> Features:
        if isinstance(value, Encoded):
            return value.features
        return jnp.concatenate([part(pick(value, path)) for part, path in self.with_paths], axis=-1)

    @property
    def images(self) -> list[tuple[ImageEncoder, Path]]:
        return [(part, path) for part, path in self.with_paths if isinstance(part, ImageEncoder)]


def _encoder_of(leaf: Tree, key: PRNGKeyArray, layer_norm: bool) -> Part:
    if isinstance(leaf, CustomEncoded):
        return CustomEncoder(leaf, key)
    if is_image(leaf):
        return ImageEncoder(leaf, key, layer_norm)
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        counts, starts = choices(leaf)
        return OneHot(leaf.shape or (), tuple(counts.tolist()), tuple(starts.tolist()))
    return Flatten(leaf.shape)
