"""Searching the unit box for low energies (Florence et al. 2021, appendix B)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Points = Float[Array, "samples batch size"]
Energy = Callable[[Points], Float[Array, "samples batch"]]

RESAMPLING_SPREADS = 0.33, 0.165
FIRST_LANGEVIN_RATE, LAST_LANGEVIN_RATE, LONGEST_LANGEVIN_STEP = 0.5, 1e-5, 0.25


def energy_gradient(energy: Energy, points: Points) -> Points:
    return jax.grad(lambda points: energy(points).sum())(points)


def resample(energy: Energy, points: Points, key: PRNGKeyArray) -> Points:
    """This is algorithm 1: draw again in proportion to exp(−E), and add ever less noise.

    All rows of the batch share the random numbers.
    """
    count, _, size = points.shape
    levels = (jnp.arange(count) + 0.5) / count
    noises = jax.random.normal(key, (len(RESAMPLING_SPREADS), count, 1, size))
    for spread, noise in zip(RESAMPLING_SPREADS, noises, strict=True):
        through = jnp.cumsum(jax.nn.softmax(-energy(points), axis=0), axis=0)
        indices = jax.vmap(lambda shares: jnp.searchsorted(shares, levels), 1, 1)(through)
        points = jnp.take_along_axis(points, indices[..., None], axis=0, mode="clip")
        points = jnp.clip(points + spread * noise, -1, 1)
    return points


def langevin(
    energy: Energy, points: Points, key: PRNGKeyArray, steps: int, *, shared_noise: bool = False
) -> Points:
    """Take noisy steps down the energy, at a rate that falls as a square."""
    count, batch, size = points.shape
    left = (1 - jnp.linspace(0, 1, steps)) ** 2
    rates = LAST_LANGEVIN_RATE + (FIRST_LANGEVIN_RATE - LAST_LANGEVIN_RATE) * left
    noises = jax.random.normal(key, (steps, count, 1 if shared_noise else batch, size))

    def step(points: Points, now: tuple[Array, Array]) -> tuple[Points, None]:
        rate, noise = now
        move = rate * (0.5 * energy_gradient(energy, points) + noise)
        move = jnp.clip(move, -LONGEST_LANGEVIN_STEP, LONGEST_LANGEVIN_STEP)
        return jnp.clip(points - move, -1, 1), None

    return jax.lax.scan(step, points, (rates, noises))[0]
