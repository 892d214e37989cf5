"""Small games in JAX, each of which tells one team algorithm from its parent."""

import jax
import jax.numpy as jnp
from gymnasium import spaces

from canter import JaxStep, JaxTeamEnv


class Matrix(JaxTeamEnv):
    """One step, with the same payoff for both."""

    possible_agents = ("row", "column")
    observation_space = spaces.Discrete(1)

    def __init__(self, payoff):
        self.payoff, self.action_space = jnp.array(payoff, float), spaces.Discrete(len(payoff))

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        return JaxStep(state, self.payoff[action[0], action[1]], True)

    def observe(self, state):
        return jnp.zeros(2, int)


def non_monotonic(best):
    return Matrix([[best, -12, -12], [-12, 0, 0], [-12, 0, 0]])


class TwoStep(JaxTeamEnv):
    """The first agent picks a flat 7, or the matrix [[0, 1], [1, 8]] (Rashid et al. 2018)."""

    possible_agents = ("row", "column")
    observation_space = state_space = spaces.Discrete(3)
    action_space = spaces.Discrete(2)

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        payoff = jnp.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])
        return JaxStep(1 + action[0], payoff[state, action[0], action[1]], state > 0)

    def observe(self, state):
        return jnp.full(2, state)

    def state(self, state):
        return state


class Message(JaxTeamEnv):
    """The first agent alone sees a target of ±0.5. Both lose the square of the other's miss."""

    possible_agents = ("sender", "receiver")
    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, key):
        return jax.random.bernoulli(key) - 0.5

    def step(self, state, action, key):
        return JaxStep(state, -((action[1, 0] - state) ** 2), True)

    def observe(self, state):
        return jnp.array([[state], [0]])


class Hidden(JaxTeamEnv):
    """One step, whose reward is the state. Nobody observes it."""

    possible_agents = ("a", "b")
    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(2)
    state_space = spaces.Discrete(3)

    def reset(self, key):
        return jax.random.randint(key, (), 0, 3)

    def step(self, state, action, key):
        return JaxStep(state, state, True)

    def observe(self, state):
        return jnp.zeros(2, int)

    def state(self, state):
        return state
