"""A loss over very many rows, worked out a piece at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from canter.core.arrays import Tree

MOST_PIECES, CACHED = 8, 2**17  # numbers in a layer of one piece


def mean_in_pieces(
    loss: Callable[[Any, Tree], Array], params: Any, rows: Tree, activations: int
) -> Float[Array, ""]:
    """Return `loss(params, rows)`, which is a mean over their first axis, with its gradient in
    `params`.

    `activations` counts the numbers in the widest layer, over all rows. On a CPU, those of one
    piece stay in the cache between the two passes.
    """
    wanted = 2 ** (activations // CACHED).bit_length()
    pieces = math.gcd(len(jax.tree.leaves(rows)[0]), wanted, MOST_PIECES)
    if pieces == 1 or jax.default_backend() != "cpu":
        return loss(params, rows)
    fixed, rows = jax.lax.stop_gradient((params, rows))

    def add(sums: Any, piece: Tree) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, jax.value_and_grad(loss)(fixed, piece)), None

    cut = jax.tree.map(lambda x: x.reshape(pieces, -1, *x.shape[1:]), rows)
    (value, grads), _ = jax.lax.scan(add, (jnp.zeros(()), optax.tree.zeros_like(fixed)), cut)
    # The second term is zero, and has the gradient that was just found.
    return (value + optax.tree.vdot(grads, optax.tree.sub(params, fixed))) / pieces
