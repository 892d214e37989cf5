"""How each Box of an observation is read: by which network, and on which scale."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from canter.core.spaces import Flat, Grid, image_sides, is_image

Images = Literal["auto", "pixels", "none"]

LARGE_IMAGE = 36  # pixels on a side, from which the CNN of Mnih et al. 2015 fits


@dataclass(frozen=True)
class BoxReading:
    """These options decide how each Box is read."""

    images: Images
    norm_obs: bool
    custom_encoder: bool

    def is_image(self, leaf: Any) -> bool:
        """A table of steps, assets and features has three axes too, but seldom two equal sides."""
        if self.images == "none" or not is_image(leaf):
            return False
        height, width = image_sides(leaf.shape)
        plausible = leaf.dtype.itemsize == 1 or height == width or _is_large(leaf)
        return plausible or self.images == "pixels"

    def is_standardized(self, leaf: Any) -> bool:
        """Tell whether a Box is standardised, which raw pixels are not: the CNN divides them by
        their limit.
        """
        if not (self.norm_obs and isinstance(leaf, spaces.Box)):
            return False
        if not self.is_image(leaf):
            return True
        is_photo = leaf.dtype == np.uint8 and _is_large(leaf)
        return not (is_photo or self.custom_encoder or self.images == "pixels")

    def as_seen(self, space: spaces.Space) -> spaces.Space:
        """Return the space that networks are built for."""

        def seen(leaf: Any) -> spaces.Space:
            if not is_image(leaf):
                return leaf
            if not self.is_image(leaf):
                return Flat(leaf.low, leaf.high, dtype=leaf.dtype)
            return Grid(-np.inf, np.inf, leaf.shape) if self.is_standardized(leaf) else leaf

        if isinstance(space, spaces.Dict):
            return spaces.Dict([(key, self.as_seen(inner)) for key, inner in space.items()])
        if isinstance(space, spaces.Tuple):
            return spaces.Tuple(map(self.as_seen, space.spaces))
        return seen(space)

    def describe(self, leaf: spaces.Box) -> str:
        if self.custom_encoder:
            network = "your encoder"
        else:
            network = "a CNN" if self.is_image(leaf) else "dense layers, flattened,"
        if self.is_standardized(leaf):
            return f"is read by {network} with each element standardised"
        if self.is_image(leaf) and not self.custom_encoder:
            return f"is read by {network} as pixels, divided by their limit"
        return f"is read by {network} as it is"


def _is_large(image: spaces.Box) -> bool:
    return min(image_sides(image.shape)) >= LARGE_IMAGE
