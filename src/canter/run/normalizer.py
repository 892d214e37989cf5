"""Observation and reward normalisation. Stores hold raw values; a batch is scaled as it is used."""

from collections.abc import Callable
from functools import partial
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
from canter.core.team import TeamSpec
from canter.maths.averages import Moments

LARGEST_STANDARD_SCORE = 10.0


class Normalizer(NamedTuple):
    obs: Tree  # shaped like an observation, with `Moments` or None at each part
    returns: Moments | None
    costs: Moments | None  # scaled apart from rewards, so that a multiplier has no unit
    world: Tree = None  # as `obs`, for a team's global state

    @classmethod
    def empty(cls, algo: Algorithm, spec: Spec) -> Self:
        def moments(leaf: Any) -> Moments | None:
            is_vector = isinstance(leaf, spaces.Box) and not is_image(leaf)
            return Moments.empty(leaf.shape) if algo.norm_obs and is_vector else None

        obs, world = map_leaves(moments, spec.observation_space), None
        if isinstance(spec, TeamSpec) and spec.state_space is not None:
            world = map_leaves(moments, spec.state_space)
        if isinstance(spec, TeamSpec) and spec.kinds is not None:
            # By agent, or the parts that an agent leaves blank would count as observed.
            obs = jax.tree.map(lambda x: jnp.broadcast_to(x, (*spec.agent_axis, *x.shape)), obs)
        returns = Moments.empty() if algo.norm_reward else None
        costs = returns if "cost" in algo.about.needs else None
        return cls(obs, returns, costs, world)

    @property
    def reward_scale(self) -> Float[Array, ""] | float:
        return _deviation(self.returns)

    @property
    def cost_scale(self) -> Float[Array, ""] | float:
        return _deviation(self.costs)

    def observe(self, obs: Obs) -> Obs:
        def standard(moments: Moments | None, x: Array) -> Array:
            if moments is None:
                return x
            score = (x - moments.mean) * jax.lax.rsqrt(moments.variance + 1e-8)
            return jnp.clip(score, -LARGEST_STANDARD_SCORE, LARGEST_STANDARD_SCORE)

        world = None if obs.world is None else _parts(standard, self.world, obs.world)
        return obs._replace(value=_parts(standard, self.obs, obs.value), world=world)

    def apply(self, steps: Step) -> Step:
        return steps._replace(
            obs=self.observe(steps.obs),
            next_obs=self.observe(steps.next_obs),
            reward=steps.reward / self.reward_scale,
            cost=steps.cost / self.cost_scale,
        )

    def after_observing(self, obs: Obs) -> Self:
        def grown(keep: Any, moments: Moments | None, x: Array) -> Moments | None:
            if moments is not None and moments.samples.ndim:
                return jax.vmap(Moments.add, (0, keep.ndim - 1, keep.ndim - 1))(moments, x, keep)
            return moments and moments.add(x, keep)

        value = _parts(partial(grown, obs.alive), self.obs, obs.value)
        return self._replace(obs=value, world=_parts(partial(grown, None), self.world, obs.world))

    def after_earning(self, discounted: Float[Array, "*rows 2"], alive: Array | None) -> Self:
        """`discounted` holds the running sums of rewards, and of costs."""
        return self._replace(
            returns=self.returns and self.returns.add(discounted[..., 0], alive),
            costs=self.costs and self.costs.add(discounted[..., 1], alive),
        )


def _parts(function: Callable[..., Any], statistics: Tree, seen: Tree) -> Tree:
    return jax.tree.map(function, statistics, seen, is_leaf=is_part)


def _deviation(sums: Moments | None) -> Float[Array, ""] | float:
    """With a floor, for sums that never vary."""
    if sums is None:
        return 1.0
    return jnp.sqrt(jnp.maximum(sums.variance, jnp.maximum((0.1 * sums.mean) ** 2, 1e-8)))


def is_part(node: Any) -> bool:
    return node is None or isinstance(node, Moments)
