"""The source of the teams that learn from replay: sequences that start from their stored memory."""

from dataclasses import replace
from typing import Any, Literal

import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.multi.team import Teamwork
from canter.algos.off_policy import OffPolicy
from canter.core.agent import Replayed
from canter.core.arrays import aligned
from canter.core.experience import Step, Window
from canter.core.options import Size
from canter.maths.averages import masked_mean
from canter.maths.returns import PerStep, Trajectory

REMEMBERED_STEPS = 16


class TeamReplay(Teamwork, OffPolicy):
    n_envs: Size = 4
    buffer_size: Size = 100_000
    batch_size: Size = 128
    """Steps of the whole team in each gradient step, in whole sequences."""
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent cell after the hidden layers, as wide as the last of them."""
    return_steps: Size = 1
    """Rewards summed before bootstrapping (n-step returns); fewer at a sequence's end."""
    sequence_length: Size | None = None
    """Steps in a replayed sequence. None is 3 · return_steps − 2, and with memory at least 16."""

    @property
    def window_length(self) -> int:
        least = 1 if self.memory is None else REMEMBERED_STEPS
        return self.sequence_length or max(3 * self.return_steps - 2, least)

    def replayed(self, length: int) -> Replayed:
        sequences = max(self.batch_size // length, 1)
        return replace(super().replayed(length), batch_size=sequences, across_episodes=True)

    def targets(self, steps: Step, next_value: PerStep) -> PerStep:
        """Each agent's, or after `together` the team's."""
        path = Trajectory.of(steps._replace(last=steps.terminated | steps.truncated), self.gamma)
        return path.n_step_returns(next_value, self.return_steps)


def weighted_mean(losses: PerStep, window: Window, keep: Any = None) -> Float[Array, ""]:
    return masked_mean(aligned(window.weight[None], losses) * losses, keep)


def priorities_of(errors: Float[Array, "time batch agents"]) -> Float[Array, " batch"]:
    return jnp.abs(errors).mean((0, 2))
