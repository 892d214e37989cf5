"""Parking-v0."""

import jax
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep
from canter.envs.tasks import parking as task

_ORIGINAL = task.Parking()


class Parking(JaxEnv):
    observation_space, action_space = _ORIGINAL.observation_space, _ORIGINAL.action_space
    max_episode_steps = task.EPISODE_STEPS

    def reset(self, key: PRNGKeyArray) -> Array:
        return task.start(jax.random.uniform(key, (2,)))

    def step(self, state: Array, action: tuple[Array, Array], key: PRNGKeyArray) -> JaxStep:
        return JaxStep(*task.move(state, *action))

    def observe(self, state: Array) -> Array:
        return state
