"""Helpers for code that serves NumPy on the host and JAX when compiled. Imports no JAX."""

from typing import Any

import numpy as np

# A NumPy or JAX array.
AnyArray = Any
# An array, or dicts and tuples of them.
Tree = Any


def namespace(array: AnyArray) -> Any:
    """`jax.numpy` for a JAX array, NumPy for anything else."""
    return array.__array_namespace__() if hasattr(array, "__array_namespace__") else np


def aligned(flags: AnyArray, array: AnyArray) -> AnyArray:
    """`flags` with axes added at the end, so that it lines up with the leading axes of `array`."""
    return flags.reshape(flags.shape + (1,) * (array.ndim - flags.ndim))
