"""Losses and targets, one value for each row. The caller takes the mean."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.maths.choices import chosen, greedy


def huber(error: Float[Array, "*rows"], delta: float | None) -> Float[Array, "*rows"]:
    """Half the squared error up to `delta` (everywhere, if None), and linear beyond."""
    if delta is None:
        return 0.5 * error**2
    inner = jnp.minimum(jnp.abs(error), delta)
    return inner * (jnp.abs(error) - 0.5 * inner)


def q_learning_target(
    reward: Float[Array, " batch"],
    discount: Float[Array, " batch"],
    next_q: Float[Array, "batch actions"],
    next_q_to_choose: Float[Array, "batch actions"],
    next_legal: Bool[Array, "batch actions"] | None,
) -> Float[Array, " batch"]:
    """Q-learning if both sets of values are the same, else double Q (van Hasselt et al. 2016)."""
    return reward + discount * chosen(next_q, greedy(next_q_to_choose, next_legal))


def clipped_surrogate(
    ratio: Float[Array, "*rows"], advantage: Float[Array, "*rows"], clip_range: float
) -> Float[Array, "*rows"]:
    """The objective that PPO maximises (Schulman et al. 2017, equation 7)."""
    clipped = jnp.clip(ratio, 1 - clip_range, 1 + clip_range)
    return jnp.minimum(ratio * advantage, clipped * advantage)
