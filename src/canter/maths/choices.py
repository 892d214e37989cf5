"""Choosing among discrete actions, on the last axis. `legal=None` allows them all."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Values = Float[Array, "*batch actions"]
Legal = Bool[Array, "*batch actions"] | None
Choice = Int[Array, "*batch"]
Draws = Float[Array, "*batch 1+actions"]  # uniform in [0, 1): a coin, and a number for each action


def greedy(values: Values, legal: Legal = None) -> Choice:
    if legal is not None:
        values = jnp.where(legal, jnp.maximum(values, jnp.finfo(values.dtype).min), -jnp.inf)
    return jnp.argmax(values, axis=-1)


def epsilon_greedy(
    draws: Draws, values: Values, epsilon: Float[Array, ""] | float, legal: Legal = None
) -> Choice:
    """Choose uniformly with probability `epsilon` and greedily otherwise, by one coin for each
    row.
    """
    coin, random_values = draws[..., :1], draws[..., 1:]
    return greedy(jnp.where(coin < epsilon, random_values, values), legal)


def new_draws(key: PRNGKeyArray, values: Values) -> Draws:
    return jax.random.uniform(key, (*values.shape[:-1], 1 + values.shape[-1]))


def sticky_draws(key: PRNGKeyArray, before: Draws, correlation: float) -> Draws:
    """Each row is kept with the probability `correlation`, unless it is still all zero.

    A random action then lasts for several steps, as in Dabney, Ostrovski and Barreto 2021.
    """
    fresh = new_draws(key, before)
    kept = (fresh[..., :1] < correlation) & before.any(-1, keepdims=True)
    return jnp.where(kept, before, fresh[..., 1:])


def explore_epsilon_greedy(
    key: PRNGKeyArray,
    values: Values,
    epsilon: Float[Array, "..."] | float,
    legal: Legal,
    last_draws: Draws | None = None,
    correlation: float | None = None,
) -> tuple[Choice, Draws | None]:
    """Choose ε-greedily. With a `correlation`, also return the draws for the next step."""
    if last_draws is None or correlation is None:
        return epsilon_greedy(new_draws(key, values), values, epsilon, legal), last_draws
    draws = sticky_draws(key, last_draws, correlation)
    return epsilon_greedy(draws, values, epsilon, legal), draws


def initial_draws(correlation: float | None, *shape: int) -> Draws | None:
    """Return an episode's first `last_draws`, for action values of this shape."""
    return None if correlation is None else jnp.zeros((*shape[:-1], 1 + shape[-1]))


def gather(values: Values, action: Choice) -> Float[Array, "*batch"]:
    """Return the value of each row's action. As a masked sum, its gradient needs no scatter."""
    return jnp.where(action[..., None] == jnp.arange(values.shape[-1]), values, 0).sum(-1)


def best_sample(
    samples: Float[Array, "samples batch ..."], merit: Float[Array, "samples batch"]
) -> Float[Array, "batch ..."]:
    return samples[jnp.argmax(merit, axis=0), jnp.arange(merit.shape[1])]


def shuffles(key: PRNGKeyArray, count: int, size: int) -> Int[Array, "count size"]:
    """Return `count` random orders of `range(size)`.

    Each index is sorted with random bits above it in one word, which is several times quicker on
    a CPU than sorting two arrays together. Long orders need the room, so they go the usual way.
    """
    index_bits = (size - 1).bit_length()
    if index_bits > 14:
        return jax.vmap(lambda key: jax.random.permutation(key, size))(jax.random.split(key, count))
    random_bits = jax.random.bits(key, (count, size), jnp.uint32) >> (index_bits + 1)
    words = (random_bits.astype(jnp.int32) << index_bits) | jnp.arange(size)
    return jax.lax.sort(words, is_stable=False) & (2**index_bits - 1)


def minibatches(key: PRNGKeyArray, epochs: int, rows: int, size: int) -> Int[Array, "count size"]:
    """Return the rows of each minibatch of each epoch. An epoch leaves out a random remainder."""
    return shuffles(key, epochs, rows)[:, : rows // size * size].reshape(-1, size)
