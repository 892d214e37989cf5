"""Returns and advantages. Time is the first axis, and nothing crosses the end of an episode."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.arrays import Tree, aligned
from canter.core.experience import Obs, Window


def generalized_advantages(
    reward: Float[Array, " time *batch"],
    value: Float[Array, " time *batch"],
    next_value: Float[Array, " time *batch"],
    terminated: Bool[Array, " time *batch"],
    truncated: Bool[Array, " time *batch"],
    gamma: float,
    gae_lambda: float,
) -> Float[Array, " time *batch"]:
    """GAE (Schulman et al. 2016). `next_value` is that of each step's true successor."""
    error = reward + gamma * jnp.where(terminated, 0, next_value) - value
    trace = jnp.where(terminated | truncated, 0, gamma * gae_lambda)

    def back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        advantage = now[0] + now[1] * later
        return advantage, advantage

    return jax.lax.scan(back, jnp.zeros_like(error[0]), (error, trace), reverse=True)[1]


class Transition(NamedTuple):
    """A window folded into one step: its target is `reward + discount * value(next_obs)`."""

    obs: Obs
    action: Tree
    reward: Float[Array, " batch"]
    cost: Float[Array, " batch"]
    discount: Float[Array, " batch"]
    next_obs: Obs
    weight: Float[Array, " batch"]


def n_step(window: Window, gamma: float) -> Transition:
    """Fold the valid steps of each window, which may be fewer than its length."""
    steps = window.steps
    first = jax.tree.map(lambda x: x[0], steps)
    valid = aligned(window.valid, steps.reward)
    factor = jnp.where(valid, jnp.where(steps.terminated, 0, gamma), 1)
    discount, reward, cost, next_obs = factor[0], first.reward, first.cost, first.next_obs
    if len(valid) > 1:
        through = jnp.cumprod(factor, axis=0)
        scale = jnp.where(valid[1:], through[:-1], 0)
        reward += (scale * steps.reward[1:]).sum(0)
        cost += (scale * steps.cost[1:]).sum(0)
        discount = through[-1]
        end = window.valid.sum(0) - 1
        next_obs = jax.tree.map(lambda x: x[end, jnp.arange(len(end))], steps.next_obs)
    return Transition(first.obs, first.action, reward, cost, discount, next_obs, window.weight)
