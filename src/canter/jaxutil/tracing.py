"""JAX's transformations, in forms that run plain Python on real arrays while a user debugs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_debugging() -> bool:
    return getattr(jax.config, "jax_disable_jit", False)


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    if not is_debugging():
        return jax.jit(function, **options)
    return lambda *arguments: function(*jax.tree.map(_as_in_a_trace, arguments))


def shapes_of(function: Callable[..., Any], *arguments: Any) -> Any:
    """Do as `jax.eval_shape` does. In debugging, the function runs once, on zeros."""
    if not is_debugging():
        return jax.eval_shape(function, *arguments)
    result = jit(function)(*arguments)
    return jax.eval_shape(lambda: result)


def for_each(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply `jax.vmap` over the first axis of all arguments."""
    if not is_debugging():
        return jax.vmap(function)

    def looped(*arguments: Any) -> Any:
        arguments = jax.tree.map(_as_in_a_trace, arguments)
        rows = range(len(jax.tree.leaves(arguments)[0]))
        results = (function(*jax.tree.map(lambda x, row=row: x[row], arguments)) for row in rows)
        return jax.tree.map(lambda *parts: jnp.stack([*map(jnp.asarray, parts)]), *results)

    return looped


def _as_in_a_trace(x: Any) -> Any:
    if isinstance(x, jax.ShapeDtypeStruct):
        return jnp.zeros(x.shape, x.dtype)
    return jnp.array(x) if isinstance(x, np.ndarray | np.generic) else x
