"""An encoder of your own: here, one that reads a set of points in any order."""

import equinox as eqx
import gymnasium as gym
import jax
import numpy as np

import canter


class Crowd(gym.Env):
    """Shows eight points, and pays for pointing at their centre."""

    observation_space = gym.spaces.Box(-2, 2, (8, 2))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.points = np.float32(
            self.np_random.uniform(-1, 1, (8, 2)) + self.np_random.uniform(-1, 1, 2)
        )
        return self.points, {}

    def step(self, action):
        return self.points, -float(np.linalg.norm(action - self.points.mean(0))), True, False, {}


class SetEncoder(eqx.Module):
    """Like a PyTorch module, but its layers are declared, and made from a random key."""

    of_a_point: eqx.nn.MLP

    def __init__(self, space, key):
        self.of_a_point = eqx.nn.MLP(space.shape[1], out_size=16, width_size=32, depth=1, key=key)

    def __call__(self, obs):
        """From one observation to one vector. Canter adds the batch axes."""
        return jax.vmap(self.of_a_point)(obs).mean(0)


if __name__ == "__main__":
    canter.train(
        "ppo",
        Crowd,
        steps=60_000,
        encoder=SetEncoder,
        norm_obs=False,
        out="runs/crowd",
        overwrite=True,
    )
    policy = canter.load("runs/crowd", encoder=SetEncoder)
    print(canter.evaluate(policy, Crowd, episodes=100))
