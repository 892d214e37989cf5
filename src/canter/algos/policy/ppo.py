"""PPO: Schulman et al. 2017, "Proximal Policy Optimization Algorithms", with the clipped ratio.

The actor and the critic are separate networks. An action of several parts has one joint ratio.
"""

from typing import ClassVar, final

import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.policy.learner import Examples, PolicyLearner
from canter.core.agent import About
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.maths.losses import clipped_surrogate

# A ratio this far out has no useful gradient, and a larger one overflows.
LARGEST_LOG_RATIO = 20.0


@final
class PPO(PolicyLearner):
    about: ClassVar = About(
        "ppo",
        "policy",
        "Schulman et al. 2017",
        ("discrete", "multi_discrete", "multi_binary", "continuous"),
    )

    clip_range: ScheduledAmount = constant(0.2)
    """How far the probability ratio may move from 1 and still be rewarded."""

    def policy_loss(
        self, log_prob: Array, batch: Examples, clock: Clock
    ) -> tuple[Float[Array, "time batch"], dict[str, Float[Array, "time batch"]]]:
        log_ratio = jnp.minimum(log_prob - batch.log_prob, LARGEST_LOG_RATIO)
        ratio, clip_range = jnp.exp(log_ratio), self.clip_range(clock)
        logged = {
            "policy/kl": ratio - 1 - log_ratio,
            "policy/clipped": (jnp.abs(ratio - 1) > clip_range).astype(jnp.float32),
        }
        return -clipped_surrogate(ratio, batch.advantage, clip_range), logged
