"""An environment written in JAX, so that the whole loop compiles.

Write one copy, as pure functions of a state. `jax.numpy` is NumPy without assignment, and with
`jnp.where` in the place of `if`.
"""

import gymnasium as gym
import jax
import jax.numpy as jnp

import canter


class Homing(canter.JaxEnv):
    observation_space = gym.spaces.Box(-5, 5, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    max_episode_steps = 20

    def reset(self, key):
        return jax.random.uniform(key, (1,), minval=-1, maxval=1)

    def step(self, state, action, key):
        position = state + 0.2 * action
        return canter.JaxStep(position, reward=-jnp.abs(position[0]), terminated=False)

    def observe(self, state):
        return state


if __name__ == "__main__":
    run = canter.train("ppo", Homing, steps=50_000)
    print(canter.evaluate(run.policy, Homing, episodes=100))
