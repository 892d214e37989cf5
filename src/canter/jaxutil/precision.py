"""Canter computes in 32 bits. A user's Python code keeps the 64 that its program gave JAX."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import jax

_wants_64_bits = ContextVar("wants_64_bits", default=False)


@contextmanager
def in_32_bits() -> Iterator[None]:
    if not jax.config.jax_enable_x64:  # type: ignore[attr-defined]
        yield
        return
    token = _wants_64_bits.set(True)
    try:
        with jax.enable_x64(False):
            yield
    finally:
        _wants_64_bits.reset(token)


def with_users_x64(call: Callable[..., Any]) -> Callable[..., Any]:
    return jax.enable_x64(True)(call) if _wants_64_bits.get() else call
