"""Keeping the digits of observations that float32 would lose, as it does those of 10⁹ + {0, 1}.

Compiled code has only float32. So the host first subtracts an origin, the first value that the run
saw, from each standardised Box of a wider type. Standardising takes out any offset anyway.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree
from canter.core.experience import Obs
from canter.core.spaces import Path, leaves, pick

Origins = dict[Path, np.ndarray]  # by the way to a Box, which starts with "value" or "world"

MOST_ELEMENTS = 2**16  # of a Box with an origin, which is stored as JSON
FEWEST_BITS = 12  # of float32's 24, that should be left to tell a feature's values apart


def is_wide(dtype: np.dtype) -> bool:
    """Tell whether it holds values that float32 does not."""
    return not np.can_cast(dtype, np.float32)


def is_blurred(offset: Any, spread: Any) -> bool:
    """Tell whether float32 is too coarse for a feature that varies by `spread` around `offset`."""
    return bool(np.any((spread > 0) & (spread * 2.0**FEWEST_BITS < np.abs(offset))))


def origins_of(
    first: Obs, space: spaces.Space, state_space: Any, is_standardized: Callable[[Any], bool]
) -> Origins:
    """Find the origins in a batch of observations.

    The value furthest from 0 counts, since padding is 0.
    """
    found: Origins = {}
    for part, whole in (("value", space), ("world", state_space)):
        for path, leaf in leaves(whole) if whole is not None else ():
            x = pick(getattr(first, part), path)
            if is_standardized(leaf) and is_wide(x.dtype) and 0 < leaf.low.size <= MOST_ELEMENTS:
                rows = x.reshape(-1, *leaf.shape).astype(np.float32)
                furthest = np.take_along_axis(rows, np.abs(rows).argmax(0, keepdims=True), 0)
                found[part, *path] = furthest[0, ...]
    return found


def centred(obs: Obs, origins: Origins) -> Obs:
    def moved(tree: Tree, path: Path) -> Tree:
        if isinstance(tree, dict):
            return {key: moved(part, (*path, key)) for key, part in tree.items()}
        if isinstance(tree, tuple):
            return tuple(moved(part, (*path, key)) for key, part in enumerate(tree))
        if tree is None or path not in origins:
            return tree
        return (tree - origins[path]).astype(np.float32)

    return obs._replace(value=moved(obs.value, ("value",)), world=moved(obs.world, ("world",)))
