"""Acrobot-v1 (Sutton 1996; Sutton and Barto's form). The state is two angles and their rates.

Both links have unit mass, length and inertia, with the centre of mass in the middle.
"""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, PRNGKeyArray

from canter.envs.jax.env import JaxEnv, JaxStep
from canter.envs.jax.ports.pendulum import wrap

GRAVITY, SECONDS = 9.8, 0.2
FASTEST = np.array([4 * np.pi, 9 * np.pi], np.float32)
_HIGH = np.concatenate([np.ones(4, np.float32), FASTEST])


def _rates(state: Array, torque: Array) -> Array:
    shoulder, elbow, shoulder_spin, elbow_spin = state
    inertia, coupling = 3.5 + jnp.cos(elbow), 1.25 + 0.5 * jnp.cos(elbow)
    swing = 0.5 * jnp.sin(elbow)
    elbow_load = 0.5 * GRAVITY * jnp.sin(shoulder + elbow)
    shoulder_load = (
        1.5 * GRAVITY * jnp.sin(shoulder)
        + elbow_load
        - swing * elbow_spin * (elbow_spin + 2 * shoulder_spin)
    )
    elbow_turning = (
        torque + coupling / inertia * shoulder_load - swing * shoulder_spin**2 - elbow_load
    ) / (1.25 - coupling**2 / inertia)
    shoulder_turning = -(coupling * elbow_turning + shoulder_load) / inertia
    return jnp.stack([shoulder_spin, elbow_spin, shoulder_turning, elbow_turning])


class Acrobot(JaxEnv):
    observation_space = spaces.Box(-_HIGH, _HIGH)
    action_space = spaces.Discrete(3)
    max_episode_steps = 500

    def reset(self, key: PRNGKeyArray) -> Array:
        return jax.random.uniform(key, (4,), minval=-0.1, maxval=0.1)

    def step(self, state: Array, action: Array, key: PRNGKeyArray) -> JaxStep:
        torque = action - 1.0
        k1 = _rates(state, torque)  # one step of fourth-order Runge-Kutta
        k2 = _rates(state + SECONDS / 2 * k1, torque)
        k3 = _rates(state + SECONDS / 2 * k2, torque)
        k4 = _rates(state + SECONDS * k3, torque)
        state = state + SECONDS / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        state = jnp.concatenate([wrap(state[:2]), jnp.clip(state[2:], -FASTEST, FASTEST)])
        above = -jnp.cos(state[0]) - jnp.cos(state[0] + state[1]) > 1
        return JaxStep(state, above - 1.0, above)

    def observe(self, state: Array) -> Array:
        cos, sin = jnp.cos(state[:2]), jnp.sin(state[:2])
        return jnp.stack([cos[0], sin[0], cos[1], sin[1], state[2], state[3]])
