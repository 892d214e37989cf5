"""Learning without a critic, from the returns of finished episodes.

An episode is learned from once, after the rollout in which it ends. Its steps in the rollout before
count too, and any earlier ones do not, so `n_steps` should be about as long as an episode. Nothing
can stand in for the rest of a truncated episode, whose return therefore stops at the time limit.
"""

from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Bool

from canter.algos.policy.learner import Examples
from canter.algos.policy.model import ActorCritic
from canter.algos.policy.on_policy import OnPolicy
from canter.core.experience import Step
from canter.core.options import Size
from canter.maths.returns import Trajectory


def ended_since(last: Bool[Array, "time batch"], start: int) -> Bool[Array, "time batch"]:
    """The steps of the episodes whose last step is at `start` or later."""
    ends_ahead = jnp.cumsum(last[::-1], axis=0)[::-1]
    return (ends_ahead > 0) & (ends_ahead <= ends_ahead[start])


class MonteCarlo(OnPolicy):
    learns_late: ClassVar = True
    # It has no critic.
    critic_only: ClassVar = ()  # type: ignore[misc]
    critic_arch: ClassVar = None  # type: ignore[misc]
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    n_steps: Size = 512
    """Steps of each copy in a rollout: about as many as an episode has, or more."""
    normalize_advantage: bool = True
    """Standardise the returns of each minibatch. Their mean is then the only baseline."""

    @property
    def _rollouts(self) -> int:
        return 2

    def judged(self, model: ActorCritic, steps: Step) -> Examples:
        batch = self.acted(model, steps)
        counted = ended_since(batch.last, len(batch.last) - self.n_steps)
        if batch.obs.alive is not None:
            counted &= batch.obs.alive
        returns = Trajectory.of(steps, self.gamma).returns()
        return batch._replace(obs=batch.obs._replace(alive=counted), advantage=returns)
