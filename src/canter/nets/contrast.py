"""ST-DIM: Anand et al. 2019, "Unsupervised State Representation Learning in Atari".

The features of a step should tell its successor from the others in the batch. An image is compared
patch by patch. Any other observation is one patch, so that the paper's two terms are the same one.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.core.spaces import pick
from canter.maths.losses import info_nce
from canter.nets.layers import Linear
from canter.nets.network import Network


def _patches(network: Network, value: Tree) -> Float[Array, "rows patches channels"]:
    for encoder, path in network.encoder.images[:1]:
        maps = encoder.patches(pick(value, path))
        return maps.reshape(len(maps), -1, maps.shape[-1])
    return network.features(value).reshape(-1, 1, network.width)


class Contrast(eqx.Module):
    global_local: Linear
    local_local: Linear | None

    def __init__(self, network: Network, key: PRNGKeyArray):
        images, (first, second) = network.encoder.images, jax.random.split(key)
        size = len(images[0][0].convolutions[-1].patches.bias) if images else network.width
        self.global_local = Linear(network.width, size, first)
        self.local_local = Linear(size, size, second) if images else None

    def losses(
        self, network: Network, value: Tree, next_value: Tree, keep: Bool[Array, " rows"] | None
    ) -> Float[Array, " rows"]:
        """These are equations 2 and 3, as means over the patches."""
        later = _patches(network, next_value)
        whole = self.global_local(network.features(value).reshape(-1, network.width))
        losses = info_nce(jnp.einsum("ic,jpc->pij", whole, later), keep)
        if self.local_local is None:
            return losses
        local = self.local_local(_patches(network, value))
        return losses + info_nce(jnp.einsum("ipc,jpc->pij", local, later), keep)
