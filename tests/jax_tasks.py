"""JAX environments that the contract does not need."""

import jax
import jax.numpy as jnp
from gymnasium import spaces

from canter import JaxEnv, JaxStep
from canter.testing.tasks import ACTIONS


class Clockwork(JaxEnv):
    """Shows the time. What `fault` names turns bad at step `at` of its one long episode."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, actions="discrete", fault=None, at=50):
        self.action_space, self.fault, self.at = ACTIONS[actions], fault, at

    def _spoil(self, name, t, value):
        return jnp.where((t == self.at) & (self.fault == name), jnp.nan, value)

    def reset(self, key):
        return 0

    def step(self, state, action, key):
        t = state + 1
        return JaxStep(t, self._spoil("reward", t, 1.0), cost=self._spoil("cost", t, 0.0))

    def observe(self, state):
        return self._spoil("observation", state, jnp.array([state / 1000]))

    def action_mask(self, state):
        return jnp.full(4, state != self.at) if self.fault == "mask" else None


class Recall(JaxEnv):
    """Shows a side once, and pays 1 for choosing it at the end of a corridor: a T-maze.

    Any action moves along the corridor. Action 2 is masked at its end.
    """

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(3)

    def __init__(self, length=4):
        self.length = length

    def reset(self, key):
        return jax.random.bernoulli(key).astype(int), 0

    def step(self, state, action, key):
        side, t = state
        reward = jnp.where(action == 2, jnp.nan, action == side)
        return JaxStep((side, t + 1), jnp.where(t == self.length, reward, 0), t == self.length)

    def observe(self, state):
        side, t = state
        return jnp.array([(t == 0) * (2 * side - 1), t == self.length])

    def action_mask(self, state):
        return jnp.array([True, True, state[1] != self.length])
