"""Sums over the episodes in progress, which outlast any one rollout."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from canter.core.arrays import expand_like
from canter.core.experience import Step


def is_real(steps: Step) -> Bool[Array, "time envs"]:
    """Return False for the filler steps of an autoreset."""
    if steps.obs.alive is None:
        return jnp.ones_like(steps.last)
    return steps.obs.alive.reshape(*steps.last.shape, -1).any(-1)


class Episodes(NamedTuple):
    totals: Float[Array, "envs 3"]  # return, cost and length; for teams, means over the agents
    discounted: Float[Array, "envs *agents 2"]  # reward and cost, as normalisation measures them

    @classmethod
    def starting(cls, rollout: Step) -> Self:
        return cls(jnp.zeros((rollout.last.shape[1], 3)), jnp.zeros((*rollout.reward.shape[1:], 2)))

    def accumulate(
        self, rollout: Step, learned_reward: Array, gamma: float
    ) -> tuple["Episodes", Float[Array, "4"], "Episodes"]:
        """Return the new sums, the totals and count of the episodes that ended, and each step's
        sums.
        """
        real = is_real(rollout)
        reward, cost = (x.reshape(*real.shape, -1).mean(-1) for x in (rollout.reward, rollout.cost))
        gains = jnp.stack([reward, cost, real.astype(jnp.float32)], axis=-1)

        def advance(before: Episodes, step: tuple[Array, ...]) -> tuple[Episodes, Episodes]:
            gain, signals, last = step
            now = Episodes(before.totals + gain, gamma * before.discounted + signals)
            return jax.tree.map(lambda x: jnp.where(expand_like(last, x), 0, x), now), now

        signals = jnp.stack([learned_reward, rollout.cost], axis=-1)
        after, running = jax.lax.scan(advance, self, (gains, signals, rollout.last))
        counted = jnp.pad(running.totals, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        ended = jnp.where((rollout.last & real)[..., None], counted, 0).sum((0, 1))
        return after, ended, running

    def whole_returns(self, rollout: Step, gamma: float) -> Float[Array, "time envs *agents"]:
        """Estimate each episode's discounted return.

        A critic bootstraps at a time limit, so the episode is taken to go on.
        """
        so_far = self.discounted[..., 0]
        covered = 1 - gamma ** expand_like(self.totals[..., 2], so_far)
        goes_on = rollout.truncated & ~rollout.terminated & (covered > 0)
        return so_far / jnp.where(goes_on, covered, 1)
