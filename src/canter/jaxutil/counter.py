"""A count that can pass 2³¹, in two 32-bit words, since JAX has no 64-bit integers by default."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Counter = Int[Array | np.ndarray, "2"]  # high * BASE + low

BASE = 2**30


def of(count: int) -> Counter:
    return np.array(divmod(count, BASE), np.int32)


def read(counter: Counter) -> int:
    high, low = np.asarray(counter).tolist()
    return high * BASE + low


def add(counter: Counter, amount: Array | int) -> Counter:
    low = counter[1] + amount
    return jnp.stack([counter[0] + (low >= BASE), low & (BASE - 1)])


def exceeds(counter: Counter, count: int) -> Array:
    high, low = divmod(count, BASE)
    return jnp.asarray((counter[0] > high) | ((counter[0] == high) & (counter[1] > low)))


def as_float(counter: Counter) -> Float[Array, ""]:
    return jnp.float32(counter[0]) * float(BASE) + jnp.float32(counter[1])
