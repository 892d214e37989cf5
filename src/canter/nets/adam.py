"""Adam, with a state whose field names are Canter's own, since checkpoints store them."""

from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

Params = TypeVar("Params")


def clip_by_global_norm(grads: Params, max_norm: float | None) -> Params:
    if max_norm is None:
        return grads
    return optax.tree.scale(max_norm / jnp.maximum(optax.tree.norm(grads), max_norm), grads)


class Adam(NamedTuple):
    steps: Array
    first_moment: Any
    second_moment: Any

    @classmethod
    def of(cls, params: Any) -> Self:
        return cls(*optax.scale_by_adam().init(params))

    def step(
        self,
        params: Params,
        grads: Params,
        learning_rate: Any,  # one for all, or a tree like `params`
        max_grad_norm: float | None = None,
        eps: float = 1e-8,
        momentum: float = 0.9,
    ) -> tuple[Params, "Adam"]:
        direction, moments = optax.scale_by_adam(b1=momentum, eps=eps).update(
            clip_by_global_norm(grads, max_grad_norm), optax.ScaleByAdamState(*self)
        )
        rates = jax.tree.broadcast(learning_rate, params)
        return jax.tree.map(lambda p, r, d: p - r * d, params, rates, direction), Adam(*moments)
