"""How a team learns from the replay buffer: in sequences that start from their stored memory."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.common.networks import MemoryOptions
from canter.algos.common.off_policy import as_sequences
from canter.algos.common.team import TeamOptions
from canter.core.algorithm import Phase
from canter.core.arrays import expand_like
from canter.core.experience import Step, Window
from canter.core.options import Size
from canter.maths.averages import masked_mean
from canter.maths.returns import PerStep, Trajectory

SHORTEST_WITH_MEMORY = 16


class TeamReplayOptions(TeamOptions, MemoryOptions):
    n_envs: Size = 4
    buffer_size: Size = 100_000
    net_arch: tuple[Size, ...] = (64, 64)
    batch_size: Size = 128
    """Steps of the whole team in each gradient step, in whole sequences."""
    return_steps: Size = 1
    """Rewards summed before bootstrapping (n-step returns); fewer at a sequence's end."""
    sequence_length: Size | None = None
    """Steps in a replayed sequence. None is 3 · return_steps − 2, and with memory at least 16."""


def team_replay_phase(algo: Any) -> Phase:
    shortest = 1 if algo.memory is None else SHORTEST_WITH_MEMORY
    length = algo.sequence_length or max(3 * algo.return_steps - 2, shortest)
    return algo.replay_phase(algo.update, as_sequences(algo.replay_request(length)))


def n_step_targets(options: TeamReplayOptions, steps: Step, next_value: PerStep) -> PerStep:
    """Return each agent's targets, or after `with_team_reward` the team's."""
    steps = steps._replace(last=steps.terminated | steps.truncated)
    return Trajectory.of(steps, options.gamma).n_step_returns(next_value, options.return_steps)


def importance_weighted_mean(losses: PerStep, window: Window, keep: Any = None) -> Float[Array, ""]:
    return masked_mean(expand_like(window.weight[None], losses) * losses, keep)


def sequence_priorities(td_errors: Float[Array, "time batch agents"]) -> Float[Array, " batch"]:
    return jnp.abs(td_errors).mean((0, 2))
