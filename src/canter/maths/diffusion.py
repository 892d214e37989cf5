"""Denoising diffusion (Ho, Jain and Abbeel 2020), with the cosine schedule of Nichol and Dhariwal.

A level is the index of a step: 0 has the least noise.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from canter.core.arrays import expand_like

OFFSET, LARGEST_BETA = 0.008, 0.999

ByLevel = Float[Array, " levels"]


class Diffusion(NamedTuple):
    beta: ByLevel
    signal: ByLevel  # ᾱ: the share of the variance that is left of the clean sample
    signal_before: ByLevel

    @classmethod
    def cosine(cls, levels: int) -> Self:
        curve = np.cos((np.linspace(0, 1, levels + 1) + OFFSET) / (1 + OFFSET) * np.pi / 2) ** 2
        beta = np.minimum(1 - curve[1:] / curve[:-1], LARGEST_BETA)
        signal = np.cumprod(np.append(1, 1 - beta))
        return cls(*(jnp.asarray(x, jnp.float32) for x in (beta, signal[1:], signal[:-1])))

    def noised(self, clean: Array, level: Int[Array, "*rows"], noise: Array) -> Array:
        """This is equation 4."""
        signal = expand_like(self.signal[level], clean)
        return jnp.sqrt(signal) * clean + jnp.sqrt(1 - signal) * noise

    def posterior(self, clean: Array, noisy: Array, level: Int[Array, ""]) -> tuple[Array, Array]:
        """Return the mean and variance of the sample one level down (equation 7)."""
        beta, signal, before = (x[level] for x in self)
        mean = beta * jnp.sqrt(before) * clean + (1 - before) * jnp.sqrt(1 - beta) * noisy
        return mean / (1 - signal), beta * (1 - before) / (1 - signal)
