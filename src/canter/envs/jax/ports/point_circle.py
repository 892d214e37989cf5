"""PointCircle-v0."""

import jax
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep
from canter.envs.tasks import point_circle as task

_ORIGINAL = task.PointCircle()


class PointCircle(JaxEnv):
    observation_space, action_space = _ORIGINAL.observation_space, _ORIGINAL.action_space
    max_episode_steps = task.EPISODE_STEPS

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (4,), minval=-1) * task.START_SPREAD

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        state, reward, cost = task.move(state, action)
        return JaxStep(state, reward, cost=cost)

    def observe(self, state: Array) -> Array:
        return state
