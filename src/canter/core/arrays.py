"""Helpers for code that serves NumPy on the host and JAX when compiled. Imports no JAX."""

from collections.abc import Callable
from typing import Any

import numpy as np

# A NumPy or JAX array.
AnyArray = Any
# An array, or dicts and tuples of them.
Tree = Any


def namespace(array: AnyArray) -> Any:
    """Return `jax.numpy` for a JAX array, NumPy for anything else."""
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else np


def expand_like(flags: AnyArray, array: AnyArray) -> AnyArray:
    """Return `flags` with axes added at the end, so that it lines up with the leading axes of
    `array`.
    """
    return flags.reshape(flags.shape + (1,) * (array.ndim - flags.ndim))


def map_arrays(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    if isinstance(tree, dict):
        return {key: map_arrays(function, tree[key], *(o[key] for o in others)) for key in tree}
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, *parts) for parts in zip(tree, *others, strict=True))
    return None if tree is None else function(tree, *others)


def arrays_in(tree: Tree, path: tuple = ()) -> list[tuple[tuple, AnyArray]]:
    """Each array, with the keys that lead to it."""
    if not isinstance(tree, dict | tuple):
        return [] if tree is None else [(path, tree)]
    keys = sorted(tree) if isinstance(tree, dict) else range(len(tree))
    return [found for key in keys for found in arrays_in(tree[key], (*path, key))]
