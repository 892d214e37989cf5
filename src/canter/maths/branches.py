"""Actions made of several discrete choices, seen branch by branch or as one joint choice."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

Branches = tuple[int, ...]
FlatMask = Bool[Array, "*batch choices"] | None


def legal_by_branch(branches: Branches, mask: FlatMask) -> Bool[Array, "*b branch widest"] | None:
    """Return the mask with one row for each branch.

    Narrower branches are padded with illegal choices.
    """
    sizes = np.array(branches)[:, None]
    slots = np.arange(sizes.max())
    exists = slots < sizes
    if exists.all():
        return None if mask is None else mask.reshape(*mask.shape[:-1], *exists.shape)
    if mask is None:
        return jnp.asarray(exists)
    first = np.cumsum(sizes, axis=0) - sizes
    return mask[..., np.where(exists, first + slots, 0)] & exists


def legal_joint(branches: Branches, mask: FlatMask) -> Bool[Array, "*batch joint"] | None:
    """A joint action is legal if every part of it is."""
    if mask is None or len(branches) == 1:
        return mask
    parts = np.stack(np.unravel_index(np.arange(math.prod(branches)), branches), axis=-1)
    return mask[..., parts + np.cumsum(branches) - branches].all(-1)


def joint_sums(branches: Branches, x: Float[Array, "*b branch widest"]) -> Float[Array, "*b joint"]:
    """Return, for each joint action, the sum of `x` over its parts."""
    total = x[..., 0, : branches[0]]
    for index, size in enumerate(branches[1:], 1):
        total = (total[..., None] + x[..., index, None, :size]).reshape(*total.shape[:-1], -1)
    return total


def to_joint(branches: Branches, action: Int[Array, "*batch branch"]) -> Int[Array, "*batch"]:
    return (action * _strides(branches)).sum(-1)


def from_joint(branches: Branches, joint: Int[Array, "*batch"]) -> Int[Array, "*batch branch"]:
    if len(branches) == 1:
        return joint[..., None]
    return joint[..., None] // _strides(branches) % np.array(branches)


def as_inputs(branches: Branches, action: Array) -> Float[Array, "*batch inputs"]:
    """Encode an action for a network: each choice one-hot, then any point, clipped as the
    environment's is.
    """
    picks = (action[..., part, None] == np.arange(size) for part, size in enumerate(branches))
    point = action[..., len(branches) :].astype(jnp.float32)
    point *= jax.lax.stop_gradient(1 / jnp.maximum(jnp.abs(point), 1))  # a clip that has a slope
    return jnp.concatenate([*picks, point], axis=-1)


def _strides(branches: Branches) -> np.ndarray:
    return np.array([math.prod(branches[index + 1 :]) for index in range(len(branches))])
