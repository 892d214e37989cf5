"""A variational auto-encoder of actions, conditioned on the observation (Sohn et al. 2015)."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.maths.distributions import Gaussian, clip_log_std
from canter.nets.network import Network

Latent = Float[Array, "*batch latent"]


class ActionVae(NamedTuple):
    """Its latent has two entries for each dimension of the action."""

    encoder: Network
    decoder: Network

    @classmethod
    def of(cls, network: Callable[..., Network], action_size: int, key: PRNGKeyArray) -> Self:
        """`network` takes the number of outputs, a key, and the number of further inputs."""
        encoder_key, decoder_key = jax.random.split(key)
        return cls(
            network(4 * action_size, encoder_key, action_size),
            network(action_size, decoder_key, 2 * action_size),
        )

    def prior(self, key: PRNGKeyArray, *batch: int) -> Latent:
        return jax.random.normal(key, (*batch, 2 * len(self.decoder.output.bias)))

    def decode(self, value: Tree, latent: Latent) -> Float[Array, "*batch action_size"]:
        return jnp.tanh(self.decoder(value, latent))

    def losses(self, value: Tree, action: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
        """Return the squared error of reconstruction and the KL to the prior, each a mean per
        element.
        """
        mean, log_std = jnp.split(self.encoder(value, action), 2, axis=-1)
        posterior = Gaussian(mean, clip_log_std(log_std))
        error = self.decode(value, posterior.sample(key)) - action
        kl = posterior.kl(Gaussian(jnp.zeros(()), jnp.zeros(())))
        return (error**2).mean(), kl.mean() / mean.shape[-1]
