"""Saute: Sootla et al. 2022, "Sauté RL: Almost Surely Safe Reinforcement Learning Using State
Augmentation". The agent is shown what is left of the episode's budget, and loses once it is gone.

The budget is not discounted, as the limit is not. It is applied here, to what any algorithm sees.
"""

from dataclasses import replace

import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array

from canter.core.agent import Algorithm, Online, uses_saute
from canter.core.arrays import AnyArray
from canter.core.experience import Obs
from canter.core.spec import Spec
from canter.maths.averages import TINY
from canter.run.normalizer import Normalizer


def widened(algo: Algorithm, spec: Spec) -> Spec:
    if not uses_saute(algo):
        return spec
    both = spaces.Tuple([spec.observation_space, spaces.Box(-1, 1, (1,))])
    return replace(spec, observation_space=both)


def shown(algo: Algorithm, obs: Obs, spent: AnyArray | None) -> Obs:
    """With the share of the budget that is left, or −1 once it is overspent."""
    if spent is None or algo.cost_limit is None:
        return obs
    left = jnp.where(spent > algo.cost_limit, -1, 1 - spent / jnp.maximum(algo.cost_limit, TINY))
    return obs._replace(value=(obs.value, left[..., None]), spent=None)


def paid(algo: Online, normalizer: Normalizer, reward: Array, spent: AnyArray | None) -> Array:
    """A negative reward stays, or overspending would be a way out of it."""
    if spent is None:
        return reward
    penalty = normalizer.typical_reward if algo.saute_penalty is None else algo.saute_penalty
    return jnp.where(spent > algo.cost_limit, jnp.minimum(reward, 0) - penalty, reward)
