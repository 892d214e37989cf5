"""mpe2's simple_spread (Lowe et al. 2017): three agents should cover three landmarks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from canter.envs.jax.env import JaxStep, JaxTeamEnv

AGENTS, SECONDS, DAMPING = 3, 0.1, 0.25
TOUCHING, STIFFNESS, SOFTNESS = 0.3, 100.0, 1e-3  # the distance of two centres, and their contact
PUSHES = 5 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)
OTHERS = np.array([[other for other in range(AGENTS) if other != own] for own in range(AGENTS)])


class Scene(NamedTuple):
    position: Float[Array, "agents 2"]
    velocity: Float[Array, "agents 2"]
    landmarks: Float[Array, "landmarks 2"]


def _to_others(position: Array) -> Float[Array, "agents others 2"]:
    return position[OTHERS] - position[:, None]


class Spread(JaxTeamEnv):
    possible_agents = tuple(f"agent_{index}" for index in range(AGENTS))
    observation_space = spaces.Box(-np.inf, np.inf, (18,))
    action_space = spaces.Discrete(len(PUSHES))
    state_space = spaces.Box(-np.inf, np.inf, (18 * AGENTS,))
    max_episode_steps = 25

    def reset(self, key: PRNGKeyArray) -> Scene:
        position, landmarks = jax.random.uniform(key, (2, AGENTS, 2), minval=-1, maxval=1)
        return Scene(position, jnp.zeros((AGENTS, 2)), landmarks)

    def step(self, state: Scene, action: Array, key: PRNGKeyArray) -> JaxStep:
        offsets = _to_others(state.position)
        distance = jnp.linalg.norm(offsets, axis=-1, keepdims=True)
        overlap = SOFTNESS * jax.nn.softplus((TOUCHING - distance) / SOFTNESS)
        contact = -(STIFFNESS * overlap * offsets / jnp.maximum(distance, 1e-12)).sum(1)
        position = state.position + SECONDS * state.velocity
        velocity = (1 - DAMPING) * state.velocity + SECONDS * (
            jnp.asarray(PUSHES)[action] + contact
        )
        uncovered = jnp.linalg.norm(state.landmarks[:, None] - position, axis=-1).min(1).sum()
        collisions = (jnp.linalg.norm(_to_others(position), axis=-1) < TOUCHING).sum(1)
        return JaxStep(Scene(position, velocity, state.landmarks), -(uncovered + collisions) / 2)

    def observe(self, state: Scene) -> Array:
        position, velocity, landmarks = state
        silence = jnp.zeros(OTHERS.size * 2)  # where other tasks have the others' messages
        parts = velocity, position, landmarks - position[:, None], _to_others(position), silence
        return jnp.concatenate([part.reshape(AGENTS, -1) for part in parts], axis=1)

    def state(self, state: Scene) -> Array:
        return self.observe(state).ravel()
