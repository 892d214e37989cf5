"""Hints on how arrays lie over the devices of a run. They never change what is computed.

A run on several devices is the same program as on one. Where a batch is split and the weights are
whole, XLA itself sums the gradients and the statistics over the devices.
"""

from typing import TypeVar

import jax
from jax.sharding import PartitionSpec

AXIS = "data"

Arrays = TypeVar("Arrays")


def split_over_devices(tree: Arrays, axis: int) -> Arrays:
    """Each device takes a share along `axis`, of the arrays that divide evenly."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:
        return tree
    share = PartitionSpec(*[None] * axis, AXIS)

    def split(x: jax.Array) -> jax.Array:
        divides = x.ndim > axis and x.shape[axis] % mesh.size == 0
        return jax.lax.with_sharding_constraint(x, share) if divides else x

    return jax.tree.map(split, tree)


def whole_on_each_device(tree: Arrays) -> Arrays:
    if jax.sharding.get_abstract_mesh().empty:
        return tree
    return jax.lax.with_sharding_constraint(tree, PartitionSpec())
