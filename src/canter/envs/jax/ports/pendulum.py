"""Pendulum-v1. The state is the angle from upright and its rate."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep

FASTEST, STRONGEST, SECONDS = 8.0, 2.0, 0.05
_HIGH = np.array([1, 1, FASTEST], np.float32)


def wrap(angle: Array) -> Array:
    return (angle + jnp.pi) % (2 * jnp.pi) - jnp.pi


class Pendulum(JaxEnv):
    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Box(-STRONGEST, STRONGEST, (1,))
    max_episode_steps = 200

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (2,), minval=-1, maxval=1) * jnp.array([jnp.pi, 1])

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        angle, spin = wrap(state[0]), state[1]
        torque = jnp.clip(action[0], -STRONGEST, STRONGEST)
        reward = -(angle**2 + 0.1 * spin**2 + 0.001 * torque**2)
        spin = jnp.clip(spin + SECONDS * (15 * jnp.sin(angle) + 3 * torque), -FASTEST, FASTEST)
        return JaxStep(jnp.stack([angle + SECONDS * spin, spin]), reward)

    def observe(self, state: Array) -> Array:
        return jnp.stack([jnp.cos(state[0]), jnp.sin(state[0]), state[1]])
