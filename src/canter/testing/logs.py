"""Data sets for the algorithms that need one."""

from typing import Any

import numpy as np

import canter
from canter.core.arrays import map_arrays
from canter.envs.actions import ActionMap
from canter.envs.bounds.rule import BoundsRule, find_rule
from canter.envs.factory import EnvFactory
from canter.envs.probe import random_action


def play(env: Any, steps: int = 300, bounds: Any = None, teacher: Any = None) -> canter.Dataset:
    """Return legal random actions.

    A teacher maps observations to the agent's, and is mostly followed.
    """
    generator, rows = np.random.default_rng(0), []
    with EnvFactory(env) as factory:
        spec, vec_env = factory.spec, factory.vec_env(factory.fixed_size or 1)
        rule = None if bounds is None else BoundsRule(find_rule(bounds), spec)
        obs = vec_env.reset(0)
        for _ in range(steps):
            action = random_action(spec, obs, generator)
            if teacher is not None and generator.random() < 0.8:
                action = teacher(obs.value)
            sides = None if rule is None else rule.on_host(obs)
            action = ActionMap(spec.action_space).to_env(action, sides)
            outcome = vec_env.step(action)
            rows.append(
                {
                    "observations": obs.value,
                    "masks": obs.mask,
                    "actions": action,
                    "rewards": outcome.reward,
                    "costs": outcome.cost,
                    "next_observations": outcome.next_obs.value,
                    "next_masks": outcome.next_obs.mask,
                    "terminated": outcome.terminated,
                    "truncated": outcome.truncated,
                }
            )
            obs = outcome.obs
    return canter.Dataset.from_arrays(
        **map_arrays(lambda *parts: np.concatenate(parts), *rows),
        observation_space=spec.observation_space,
        action_space=spec.action_space,
        action_scale="env",
    )
