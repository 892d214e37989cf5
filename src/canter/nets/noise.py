"""Factorised noise on weights: Fortunato et al. 2018, "Noisy Networks for Exploration"."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.nets.layers import Linear
from canter.nets.network import Network

Scales = tuple[Linear, ...]  # a σ for each weight and bias of the noisy layers


def _noisy_layers(network: Network) -> tuple[Linear, ...]:
    return *network.hidden[-1:], network.output


def initial_noise_scales(network: Network, sigma: float) -> Scales:
    def filled(layer: Linear) -> Linear:
        return jax.tree.map(lambda x: jnp.full_like(x, sigma * len(layer.weight) ** -0.5), layer)

    return tuple(map(filled, _noisy_layers(network)))


def add_weight_noise(network: Network, scales: Scales, key: PRNGKeyArray) -> Network:
    """Apply equations 10 and 11 to the last hidden layer and the output."""

    def noisy(layer: Linear, scale: Linear, key: PRNGKeyArray) -> Linear:
        normal = jax.random.normal(key, (sum(layer.weight.shape),))
        into, out = jnp.split(jnp.sign(normal) * jnp.sqrt(jnp.abs(normal)), [len(layer.weight)])

        def added(mean: Array, sigma: Array) -> Array:
            return mean + sigma * (out if mean.ndim == 1 else into[:, None] * out)

        return jax.tree.map(added, layer, scale)

    *last, output = map(noisy, _noisy_layers(network), scales, jax.random.split(key, len(scales)))
    hidden = *network.hidden[:-1], *last
    return eqx.tree_at(lambda old: (old.hidden, old.output), network, (hidden, output))
