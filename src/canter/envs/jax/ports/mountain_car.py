"""MountainCar-v0 and MountainCarContinuous-v0 (Moore 1990). The state is position and speed."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep

LEFT_WALL, RIGHT_WALL, FASTEST, SLOPE_PULL = -1.2, 0.6, 0.07, 0.0025


def _drive(state: Array, thrust: Array, goal: float) -> tuple[Array, Array]:
    """Return the next state, and whether the car has arrived."""
    position, speed = state
    speed = jnp.clip(speed + thrust - SLOPE_PULL * jnp.cos(3 * position), -FASTEST, FASTEST)
    position = jnp.clip(position + speed, LEFT_WALL, RIGHT_WALL)
    speed = jnp.where(position == LEFT_WALL, jnp.maximum(speed, 0), speed)
    return jnp.stack([position, speed]), (position >= goal) & (speed >= 0)


class _Valley(JaxEnv):
    observation_space = spaces.Box(
        np.array([LEFT_WALL, -FASTEST], np.float32), np.array([RIGHT_WALL, FASTEST], np.float32)
    )

    def reset(self, key: PRNGKeyArray) -> Array:
        return jnp.array([jax.random.uniform(key, minval=-0.6, maxval=-0.4), 0.0])

    def observe(self, state: Array) -> Array:
        return state


class MountainCar(_Valley):
    action_space = spaces.Discrete(3)
    max_episode_steps = 200

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        state, arrived = _drive(state, 0.001 * (action - 1), goal=0.5)
        return JaxStep(state, -1.0, arrived)


class MountainCarContinuous(_Valley):
    action_space = spaces.Box(-1.0, 1.0, (1,))
    max_episode_steps = 999

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        state, arrived = _drive(state, 0.0015 * jnp.clip(action[0], -1, 1), goal=0.45)
        return JaxStep(state, 100.0 * arrived - 0.1 * action[0] ** 2, arrived)
