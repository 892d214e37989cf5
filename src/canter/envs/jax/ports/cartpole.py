"""CartPole-v1 (Barto, Sutton and Anderson 1983). The state is what is observed."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep

GRAVITY, PUSH, SECONDS = 9.8, 10.0, 0.02
TOTAL_MASS, POLE_MASS, HALF_LENGTH = 1.1, 0.1, 0.5
FURTHEST, STEEPEST = 2.4, math.radians(12)
_HIGH = np.array([2 * FURTHEST, np.inf, 2 * STEEPEST, np.inf], np.float32)


class CartPole(JaxEnv):
    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Discrete(2)
    max_episode_steps = 500

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.05, maxval=0.05)

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        _, speed, angle, spin = state
        sin, cos = jnp.sin(angle), jnp.cos(angle)
        share = POLE_MASS / TOTAL_MASS
        drive = PUSH * (2 * action - 1) / TOTAL_MASS + share * HALF_LENGTH * spin**2 * sin
        turning = (GRAVITY * sin - cos * drive) / (HALF_LENGTH * (4 / 3 - share * cos**2))
        moving = drive - share * HALF_LENGTH * turning * cos
        state = state + SECONDS * jnp.stack([speed, moving, spin, turning])
        return JaxStep(state, 1.0, (jnp.abs(state[0]) > FURTHEST) | (jnp.abs(state[2]) > STEEPEST))

    def observe(self, state: Array) -> Array:
        return state
