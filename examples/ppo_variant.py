"""A variant of PPO: SPO (Xie et al. 2025) pulls each ratio back to its bound, and clips nothing."""

from typing import ClassVar

import jax.numpy as jnp

import canter
from canter.agent import About
from canter.algos import PPO


class SPO(PPO):
    about: ClassVar = About("spo", "policy", "Xie et al. 2025", PPO.about.actions)

    def surrogate(self, ratio, advantage, clock):
        """This is largest at a ratio of 1 ± ε, and has a gradient on either side of that."""
        penalty = jnp.abs(advantage) * (ratio - 1) ** 2 / (2 * self.clip_range(clock))
        return ratio * advantage - penalty


if __name__ == "__main__":
    run = canter.train(SPO, "CartPole-v1", steps=100_000)
    print(canter.evaluate(run.policy, "CartPole-v1", episodes=20))
