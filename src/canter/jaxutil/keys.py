"""Random keys, all derived from a run's one seed."""

from enum import IntEnum
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, UInt32

KeyData = UInt32[Array | np.ndarray, "2"]

KEY_KIND = "philox4x32"  # as quick on a CPU as JAX's default, and quicker to compile


class Stream(IntEnum):
    """This is the independent uses of a run's seed."""

    MODEL = 0
    LOOP = 1
    ENVIRONMENT = 2
    EVALUATION = 3
    POLICY = 4
    VALIDATION = 5
    RECORDING = 6


def key_data(seed: int, stream: Stream, position: int = 0) -> np.ndarray:
    """Keys travel and are stored as plain words, which are quicker to pass to compiled code."""
    return np.random.SeedSequence(seed, spawn_key=(stream, position)).generate_state(2)


def derived_seed(seed: int, stream: Stream, position: int = 0) -> int:
    """Return a seed for environments, well clear of the small ones that people evaluate with."""
    return 2**29 + int(key_data(seed, stream, position)[0]) % 2**30


def derive(data: KeyData, index: Any) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.wrap_key_data(jnp.asarray(data), impl=KEY_KIND), index)


def is_key(array: Any) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
