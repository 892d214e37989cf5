"""Observation and reward normalisation. Stores hold raw values; a batch is scaled as it is used.

No constant here has a unit: an ε under a root, or statistics that start at 1, would make what is
learned depend on the units of the task.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.core.algorithm import Algorithm, Online
from canter.core.arrays import Tree
from canter.core.experience import Obs
from canter.core.spaces import map_leaves
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.core.units import Units
from canter.maths.averages import Moments

LARGEST_STANDARD_SCORE = 10.0


class Normalizer(NamedTuple):
    obs: Tree  # shaped like an observation, with `Moments` or None at each part
    returns: Moments | None
    costs: Moments | None  # scaled apart from rewards, so that a multiplier has no unit
    world: Tree = None  # as `obs`, for a team's global state
    return_range: Float[Array, "2"] | None = None  # the lowest and highest discounted return seen
    rewards: Moments | None = None  # of single steps, for Saute's penalty

    @classmethod
    def empty(cls, algo: Algorithm, spec: Spec) -> Self:
        def moments(leaf: Any) -> Moments | None:
            return _empty_moments(leaf.shape) if algo.box_reading.is_standardized(leaf) else None

        obs, world = map_leaves(moments, spec.observation_space), None
        if isinstance(spec, TeamSpec) and spec.state_space is not None:
            world = map_leaves(moments, spec.state_space)
        if isinstance(spec, TeamSpec) and spec.kinds is not None:
            # By agent, or the parts that an agent leaves blank would count as observed.
            obs = jax.tree.map(lambda x: jnp.broadcast_to(x, (*spec.agent_axis, *x.shape)), obs)
        returns = _empty_moments() if algo.norm_reward else None
        costs = returns if "cost" in algo.about.needs else None
        return_range = jnp.zeros(2) if algo.needs_return_range else None
        penalized = isinstance(algo, Online) and algo.saute and algo.saute_penalty is None
        return cls(
            obs, returns, costs, world, return_range, _empty_moments() if penalized else None
        )

    @property
    def reward_scale(self) -> Float[Array, ""] | float:
        return _deviation(self.returns)

    @property
    def cost_scale(self) -> Float[Array, ""] | float:
        return _deviation(self.costs)

    @property
    def units(self) -> Units:
        scale = self.reward_scale
        return Units(scale, None if self.return_range is None else self.return_range / scale)

    @property
    def typical_reward(self) -> Float[Array, ""]:
        """Return the root of the mean square."""
        assert self.rewards is not None
        return jnp.sqrt(self.rewards.variance + self.rewards.mean**2)

    def observe(self, obs: Obs) -> Obs:
        """A feature that has never varied is shown as 0, as nothing is known of its effect."""

        def standard(moments: Moments | None, x: Array) -> Array:
            if moments is None:
                return x
            factor = jnp.where(moments.variance > 0, jax.lax.rsqrt(moments.variance), 0)
            score = (x - moments.mean) * factor
            return jnp.clip(score, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)

        world = None if obs.world is None else _parts(standard, self.world, obs.world)
        return obs._replace(value=_parts(standard, self.obs, obs.value), world=world)

    def add_observations(self, obs: Obs) -> Self:
        def grown(keep: Any, moments: Moments | None, x: Array) -> Moments | None:
            if moments is not None and moments.samples.ndim:
                return jax.vmap(Moments.add, (0, keep.ndim - 1, keep.ndim - 1))(moments, x, keep)
            return moments and moments.add(x, keep)

        value = _parts(partial(grown, obs.alive), self.obs, obs.value)
        return self._replace(obs=value, world=_parts(partial(grown, None), self.world, obs.world))

    def add_rewards(self, reward: Array, alive: Array | None) -> Self:
        return self._replace(rewards=self.rewards and self.rewards.add(reward, alive))

    def add_returns(
        self, discounted: Float[Array, "*rows 2"], whole: Float[Array, "*rows"], alive: Array | None
    ) -> Self:
        """`discounted` has running sums of rewards and of costs, and `whole` estimated returns."""
        seen = self.return_range
        if seen is not None:
            seen = jnp.stack([jnp.minimum(seen[0], whole.min()), jnp.maximum(seen[1], whole.max())])
        return self._replace(
            returns=self.returns and self.returns.add(discounted[..., 0], alive),
            costs=self.costs and self.costs.add(discounted[..., 1], alive),
            return_range=seen,
        )


def _empty_moments(shape: tuple[int, ...] = ()) -> Moments:
    return Moments(jnp.zeros(()), jnp.zeros(shape), jnp.zeros(shape))


def _parts(function: Callable[..., Any], statistics: Tree, seen: Tree) -> Tree:
    return jax.tree.map(function, statistics, seen, is_leaf=is_part)


def _deviation(sums: Moments | None) -> Float[Array, ""] | float:
    """Return the standard deviation, with a floor for sums that never vary.

    While all have been 0, any scale will do.
    """
    if sums is None:
        return 1.0
    square = jnp.maximum(sums.variance, (0.1 * sums.mean) ** 2)
    return jnp.where(square > 0, jnp.sqrt(square), 1)


def is_part(node: Any) -> bool:
    return node is None or isinstance(node, Moments)
