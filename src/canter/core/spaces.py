"""Walking, comparing and storing Gymnasium spaces."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree
from canter.core.errors import EnvError

Path = tuple[str | int, ...]
Leaf = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary

SMALLEST_IMAGE = 8  # pixels on a side
MOST_ELEMENTS = 2**26  # in one array of a stored space


class CustomEncoded(spaces.Space):
    """This is an observation space that networks read as a whole, through a user's encoder."""

    def __init__(self, inner: spaces.Space, encoder: Callable[..., Any]):
        super().__init__()
        self.inner, self.encoder = inner, encoder


class Flat(spaces.Box):
    """This is a Box that networks flatten, although it has the shape of an image."""


class Grid(spaces.Box):
    """This is a Box that networks read as an image, although it holds standard scores and not
    bytes.
    """


def leaves(space: spaces.Space, name: str = "space", path: Path = ()) -> list[tuple[Path, Any]]:
    """Return the simple spaces inside `space`, each with the way to it. Keys go in sorted order."""
    if isinstance(space, Leaf | CustomEncoded):
        return [(path, space)]
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        kind = f"{type(space).__module__}.{type(space).__name__}"
        raise EnvError(
            f"The {label(name, path)} is a {kind}. Canter takes Gymnasium's Box, Discrete, "
            f"MultiDiscrete and MultiBinary, and Dict or Tuple of them.{_way_out(name, path)}"
        )
    if len(space) == 0:
        raise EnvError(f"The {label(name, path)} is an empty {type(space).__name__}.")
    return [leaf for key in _keys(space) for leaf in leaves(space[key], name, (*path, key))]


def _way_out(name: str, path: Path) -> str:
    if name != "observation space":
        return ""
    if not path:
        return " Turn it into one with gymnasium.wrappers.TransformObservation."
    return (
        f" To leave {path[0]!r} out, pass a function that wraps the environment in "
        "gymnasium.wrappers.FilterObservation(env, [the keys to keep])."
    )


def _keys(space: spaces.Dict | spaces.Tuple) -> Iterable[Any]:
    if isinstance(space, spaces.Tuple):
        return range(len(space))
    if {type(key) for key in space} not in ({str}, {int}):
        raise EnvError(f"The keys of a Dict space must be all str or all int: {list(space)}.")
    return sorted(space)


def label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)


def pick(tree: Tree, path: Path) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def map_at(function: Callable[[Any], Any], tree: Tree, paths: list[Path], at: Path = ()) -> Tree:
    """Return `tree`, with `function` applied to the arrays at these paths."""
    if isinstance(tree, dict):
        return {key: map_at(function, part, paths, (*at, key)) for key, part in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_at(function, part, paths, (*at, key)) for key, part in enumerate(tree))
    return function(tree) if at in paths else tree


def assemble(space: spaces.Space, parts: Iterator[Any]) -> Tree:
    """Put `parts`, in the order of `leaves`, into the structure of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(space[key], parts) for key in _keys(space)}
    if isinstance(space, spaces.Tuple):
        return tuple(assemble(inner, parts) for inner in space.spaces)
    return next(parts)


def map_leaves(function: Callable[[Any], Any], space: spaces.Space) -> Tree:
    return assemble(space, (function(leaf) for _, leaf in leaves(space)))


def without_keys(space: Any, keys: tuple[str, ...]) -> spaces.Space:
    """Drop keys from a Dict, which may have a user's encoder, or be the first part of a Tuple."""
    if isinstance(space, CustomEncoded):
        return CustomEncoded(without_keys(space.inner, keys), space.encoder)
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([without_keys(space[0], keys), *space.spaces[1:]])
    return spaces.Dict({key: inner for key, inner in space.items() if key not in keys})


def choices(leaf: Leaf) -> tuple[np.ndarray, np.ndarray]:
    """Return how many values each element of a discrete space takes, and the lowest of them."""
    if isinstance(leaf, spaces.Discrete):
        return np.array([leaf.n]), np.array([leaf.start])
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.nvec.ravel().astype(int), leaf.start.ravel().astype(int)
    size = int(np.prod(leaf.shape))
    return np.full(size, 2), np.zeros(size, int)


def blank(space: spaces.Space) -> Tree:
    """Return zeros, or the lowest choices, to stand in for an observation that nobody made."""

    def lowest(leaf: Any) -> np.ndarray:
        values = 0 if isinstance(leaf, spaces.Box) else choices(leaf)[1].reshape(leaf.shape)
        return np.full(leaf.shape, values, leaf.dtype)

    return map_leaves(lowest, space)


def channel_axis(shape: tuple[int, ...]) -> int:
    """Return an image's last axis, unless the first is the odd one out or the smaller."""
    if len(shape) == 2 or shape[0] == shape[1] >= SMALLEST_IMAGE:
        return 2
    return 0 if shape[0] < shape[2] or shape[1] == shape[2] >= SMALLEST_IMAGE else 2


def image_sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[1:] if channel_axis(shape) == 0 else shape[:2]


def is_image(leaf: Leaf) -> bool:
    """Tell whether it is a Box of three axes, or one plane of bytes, large enough for a CNN."""
    if isinstance(leaf, Flat | Grid) or not isinstance(leaf, spaces.Box):
        return isinstance(leaf, Grid)
    if len(leaf.shape) == 2:
        return leaf.dtype == np.uint8 and min(leaf.shape) >= 2 * SMALLEST_IMAGE
    return len(leaf.shape) == 3 and min(image_sides(leaf.shape)) >= SMALLEST_IMAGE


def same_layout(first: spaces.Space, second: spaces.Space) -> bool:
    """Tell whether one network reads both. The limits of a Box do not matter for that."""

    def layout(space: spaces.Space) -> list[Any]:
        return [
            (path, leaf.shape, leaf.dtype.kind if isinstance(leaf, spaces.Box) else to_json(leaf))
            for path, leaf in leaves(space)
        ]

    return layout(first) == layout(second)


def same_space(first: spaces.Space, second: spaces.Space) -> bool:
    """Tell whether the two have the same members. The order of a Dict's keys does not matter."""
    own, other = ([(path, to_json(leaf)) for path, leaf in leaves(x)] for x in (first, second))
    return own == other


def lies_within(inner: spaces.Space, outer: spaces.Space) -> bool:
    """Tell whether every member of one simple space is a member of the other."""
    if isinstance(inner, spaces.Box) and isinstance(outer, spaces.Box):
        same_shape = inner.shape == outer.shape
        return same_shape and bool(((outer.low <= inner.low) & (inner.high <= outer.high)).all())
    discrete = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    if isinstance(inner, discrete) and isinstance(outer, discrete) and inner.shape == outer.shape:
        (count, start), (most, lowest) = choices(inner), choices(outer)
        return bool(((lowest <= start) & (start + count <= lowest + most)).all())
    return False


def to_json(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "spaces": [[key, to_json(space[key])] for key in space]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "spaces": [to_json(inner) for inner in space.spaces]}
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    array = {"shape": list(space.shape or ()), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiDiscrete):
        sizes, start = choices(space)
        return {"type": "MultiDiscrete", **array, "nvec": sizes.tolist(), "start": start.tolist()}
    if isinstance(space, spaces.Box):
        return {"type": "Box", **array, "low": _limits(space.low), "high": _limits(space.high)}
    return {"type": "MultiBinary", **array}


def _limits(limits: np.ndarray) -> list[Any]:
    """Return one entry if all are equal. JSON has no infinity, so that is written as text."""
    flat = limits.ravel()
    values = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [str(value) if np.isinf(float(value)) else value for value in values]


def from_json(stored: dict[str, Any]) -> spaces.Space:
    if math.prod(map(abs, stored["shape"] if "shape" in stored else ())) > MOST_ELEMENTS:  # noqa: SIM401
        raise ValueError(f"a space has at most {MOST_ELEMENTS:,} elements")

    def array(field: str) -> np.ndarray:
        values = [float(value) if isinstance(value, str) else value for value in stored[field]]
        return np.resize(np.array(values, stored["dtype"]), stored["shape"])

    match stored["type"]:
        case "Dict":
            return spaces.Dict([(key, from_json(inner)) for key, inner in stored["spaces"]])
        case "Tuple":
            return spaces.Tuple(from_json(inner) for inner in stored["spaces"])
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(array("nvec"), stored["dtype"], start=array("start"))
        case "MultiBinary":
            shape = stored["shape"]
            return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)
        case "Box":
            return spaces.Box(array("low"), array("high"), dtype=stored["dtype"])
    raise ValueError(f"unknown space {stored['type']!r}")
