"""The parts of a Dict or Tuple action, as users give masks and bounds for them.

A user gives them by name, or by position in the space's own order. Inside Canter a Dict's parts lie
in sorted order, as JAX has them, so weights do not depend on how a space was written.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.errors import EnvError
from canter.core.spaces import Path, choices, leaves

Width = Callable[[Any], int]  # the columns that a simple space takes


def mask_width(leaf: Any) -> int:
    return 0 if isinstance(leaf, spaces.Box) else int(choices(leaf)[0].sum())


def bounds_width(leaf: Any) -> int:
    return leaf.low.size if isinstance(leaf, spaces.Box) else 0


def in_own_order(space: spaces.Space, path: Path = ()) -> list[tuple[Path, Any]]:
    """Return the simple spaces inside `space`, each with the way to it, as Gymnasium orders
    them.
    """
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(path, space)]
    inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return [found for key, part in inner for found in in_own_order(part, (*path, key))]


def sorting_order(space: spaces.Space, width: Width) -> np.ndarray | None:
    """Return the index that takes columns from the space's own order to Canter's, if the two
    differ.
    """
    columns, start = {}, 0
    for path, leaf in in_own_order(space):
        columns[path] = np.arange(start, start := start + width(leaf))
    order = np.concatenate([columns[path] for path, _ in leaves(space)])
    return None if (order == np.arange(start)).all() else order


def to_sorted(columns: Any, order: np.ndarray | None) -> Any:
    return columns if order is None else columns[..., order]


def from_sorted(columns: Any, order: np.ndarray | None) -> Any:
    return columns if order is None else columns[..., np.argsort(order)]


def by_position(given: Any, space: spaces.Space, absent: Callable[[Any], Any]) -> list[Any]:
    """Return the arrays in `given`, in the space's own order.

    A part that is left out, or is None, gets `absent(leaf)` for each of its simple spaces.
    """
    if given is None:
        return [absent(leaf) for _, leaf in in_own_order(space)]
    if isinstance(given, Mapping):
        names = list(space) if isinstance(space, spaces.Dict) else []
        if unknown := [name for name in given if name not in names]:
            raise EnvError(f"{unknown[0]!r} names no part of the action space {space}.")
        pairs = [(given.get(name), space[name]) for name in names]  # type: ignore[index]
    elif isinstance(given, list | tuple) and len(given) and not np.isscalar(given[0]):
        inner = getattr(space, "spaces", ())
        parts = list(inner.values() if isinstance(inner, dict) else inner)
        pairs = list(
            zip(given, parts if len(parts) == len(given) else [space] * len(given), strict=True)
        )
    else:
        return [given]
    return [array for value, part in pairs for array in by_position(value, part, absent)]
