"""Observation and reward normalisation. Stores hold raw values; a batch is scaled as it is used."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Float

from canter.core.agent import Algorithm
from canter.core.arrays import Tree
from canter.core.experience import Obs, Step
from canter.core.spaces import is_image, map_leaves
from canter.core.spec import Spec
from canter.maths.averages import Moments

LARGEST_STANDARD_SCORE = 10.0


class Normalizer(NamedTuple):
    obs: Tree  # shaped like an observation, with `Moments` or None at each part
    returns: Moments | None

    @classmethod
    def empty(cls, algo: Algorithm, spec: Spec) -> Self:
        def moments(leaf: Any) -> Moments | None:
            is_vector = isinstance(leaf, spaces.Box) and not is_image(leaf)
            return Moments.empty(leaf.shape) if algo.norm_obs and is_vector else None

        returns = Moments.empty() if algo.norm_reward else None
        return cls(map_leaves(moments, spec.observation_space), returns)

    @property
    def reward_scale(self) -> Float[Array, ""] | float:
        """The deviation of the discounted return, with a floor for returns that never vary."""
        if self.returns is None:
            return 1.0
        floor = jnp.maximum((0.1 * self.returns.mean) ** 2, 1e-8)
        return jnp.sqrt(jnp.maximum(self.returns.variance, floor))

    def observe(self, obs: Obs) -> Obs:
        def standard(moments: Moments | None, x: Array) -> Array:
            if moments is None:
                return x
            score = (x - moments.mean) * jax.lax.rsqrt(moments.variance + 1e-8)
            return jnp.clip(score, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)

        return obs._replace(value=jax.tree.map(standard, self.obs, obs.value, is_leaf=_is_part))

    def apply(self, steps: Step) -> Step:
        return steps._replace(
            obs=self.observe(steps.obs),
            next_obs=self.observe(steps.next_obs),
            reward=steps.reward / self.reward_scale,
        )

    def after_observing(self, obs: Obs) -> Self:
        def grown(moments: Moments | None, x: Array) -> Moments | None:
            return None if moments is None else moments.add(x, obs.alive)

        return self._replace(obs=jax.tree.map(grown, self.obs, obs.value, is_leaf=_is_part))

    def after_earning(self, discounted_returns: Array, alive: Array | None) -> Self:
        if self.returns is None:
            return self
        return self._replace(returns=self.returns.add(discounted_returns, alive))


def _is_part(node: Any) -> bool:
    return node is None or isinstance(node, Moments)
