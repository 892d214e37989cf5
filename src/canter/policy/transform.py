"""The one transform from raw observations and rewards to those that an algorithm sees.

It normalises, clips rewards, and applies Saute: Sootla et al. 2022, "Sauté RL: Almost Surely Safe
Reinforcement Learning Using State Augmentation". There the agent is shown what is left of the
episode's budget, and loses once it is gone. The budget is not discounted, as the limit is not.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array

from canter.core.algorithm import Algorithm, Online, uses_saute
from canter.core.experience import Obs, Step
from canter.core.spaces import CustomEncoded
from canter.core.spec import Spec
from canter.core.team import TeamSpec
from canter.maths.averages import TINY
from canter.policy.normalizer import Normalizer


class Transform(NamedTuple):
    algo: Algorithm
    normalizer: Normalizer

    def observation(self, obs: Obs) -> Obs:
        """Normalise it. Saute adds the share of the budget that is left, or −1 if overspent."""
        obs, limit = self.normalizer.observe(obs), self.algo.cost_limit
        if obs.spent is None or limit is None:
            return obs
        left = jnp.where(obs.spent > limit, -1, 1 - obs.spent / jnp.maximum(limit, TINY))
        return obs._replace(value=(obs.value, left[..., None]), spent=None)

    def clipped_reward(self, steps: Step) -> Array:
        most = self.algo.clip_reward if isinstance(self.algo, Online) else None
        return steps.reward if most is None else jnp.clip(steps.reward, -most, most)

    def unscaled_reward(self, steps: Step) -> Array:
        """Return the reward that is learned from, still in the environment's units."""
        algo, reward, spent = self.algo, self.clipped_reward(steps), steps.next_obs.spent
        if spent is None or not isinstance(algo, Online):
            return reward
        penalty: Any = algo.saute_penalty
        penalty = self.normalizer.typical_reward if penalty is None else penalty
        # A negative reward stays, or overspending would be a way out of it.
        return jnp.where(spent > algo.cost_limit, jnp.minimum(reward, 0) - penalty, reward)

    def steps(self, steps: Step) -> Step:
        return steps._replace(
            obs=self.observation(steps.obs),
            next_obs=self.observation(steps.next_obs),
            reward=self.unscaled_reward(steps) / self.normalizer.reward_scale,
            cost=steps.cost / self.normalizer.cost_scale,
        )


def transformed_spec(algo: Algorithm, spec: Spec) -> Spec:
    """Return the spec of the transformed observations, which networks are built for."""
    space = algo.box_reading.as_seen(spec.observation_space)
    if algo.encoder is not None:
        space = CustomEncoded(space, algo.encoder)
    if uses_saute(algo):
        space = spaces.Tuple([space, spaces.Box(-1, 1, (1,))])
    spec = replace(spec, observation_space=space)
    if isinstance(spec, TeamSpec) and spec.state_space is not None:
        return replace(spec, state_space=algo.box_reading.as_seen(spec.state_space))
    return spec
