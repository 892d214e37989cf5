"""The base of the algorithms that learn from a replay buffer."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from canter.algos.common.networks import NetworkOptions
from canter.core.algorithm import Algorithm, Online, Phase, Priorities, Replayed, Update
from canter.core.options import Count, Share, Size
from canter.core.schedule import Clock, Schedule, ScheduledShare, linear, without
from canter.core.spaces import leaves
from canter.core.spec import Spec


class OffPolicy(NetworkOptions, Online):
    """It says when to learn, and from which steps. A subclass gives the update."""

    batch_size: Size = 128
    """Transitions in each gradient step."""
    net_arch: tuple[Size, ...] = (128, 128)
    buffer_size: Size = 1_000_000
    """Environment steps that the replay buffer holds."""
    learning_starts: Count = 1000
    """Environment steps before learning begins."""
    random_warm_up: bool = True
    """Act at random until learning_starts. With init, the default is to follow the policy."""
    train_freq: Size | Literal["episode"] = 1
    """Steps of each environment between rounds of learning, or "episode" for each episode's end."""
    gradient_steps: Size | Literal[-1] = 1
    """Gradient steps in each round; -1 is one for each environment step collected."""
    noise_correlation: Annotated[Share, Field(lt=1)] | None = None
    """Correlation of the exploration noise from step to step; about 0.95 suits sparse rewards."""
    prioritized_replay: bool = False
    """Replay steps more often the larger their last TD error was (Schaul et al. 2016)."""
    priority_alpha: Share = 0.6
    """Exponent of the priorities; 0 is uniform."""
    priority_beta: ScheduledShare = linear(0.4, 1.0)
    """Exponent of the importance weights; 1 corrects in full."""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.train_freq == "episode" and self.n_envs != 1:
            raise ValueError(f'train_freq="episode" needs n_envs=1, not {self.n_envs}.')
        length = max(p.data.length for p in self.phases() if isinstance(p.data, Replayed))
        if length * self.n_envs > self.buffer_size:
            raise ValueError(
                f"buffer_size={self.buffer_size} cannot hold the {length} steps that are learned "
                f"from together, for each of n_envs={self.n_envs} environments."
            )
        return self

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"random_warm_up": False}

    @property
    def horizon(self) -> int:
        return 1 if self.train_freq == "episode" else self.train_freq

    def schedules(self, spec: Spec) -> dict[str, Schedule]:
        found = super().schedules(spec)
        return found if self.prioritized_replay else without(found, "priority_beta")

    def is_warming_up(self, clock: Clock) -> Any:
        """Say whether exploring still means acting at random."""
        return self.random_warm_up and clock.steps < self.learning_starts

    def replay_request(self, length: int) -> Replayed:
        """Ask the replay buffer for a batch of windows of `length` steps."""
        priorities = Priorities(self.priority_alpha, self.priority_beta)
        return Replayed(
            self.buffer_size,
            self.batch_size,
            length,
            priorities if self.prioritized_replay else None,
        )

    def replay_phase(self, update: Callable[..., Update], request: Replayed) -> Phase:
        """Return the phase that calls `update` as often as the options say."""
        return Phase(
            "learn",
            update,
            request,
            every="episode" if self.train_freq == "episode" else "iteration",
            after=max(self.learning_starts, request.across_episodes * request.length * self.n_envs),
            repeats=self.gradient_steps,
        )


def whole_run_capacity(steps: int, spec: Spec) -> int:
    """Return room for all of a run's steps, but for at most a million, or 1 GB of observations."""
    numbers = sum(math.prod(leaf.shape or ()) for _, leaf in leaves(spec.observation_space))
    step_bytes = 2 * 4 * max(numbers, 1)  # an observation and the next, in float32
    return min(steps, 1_000_000, 10**9 // step_bytes)


def as_sequences(request: Replayed) -> Replayed:
    """Ask for as many steps as the batch had windows, in sequences that span episodes."""
    sequences = max(request.batch_size // request.length, 1)
    return replace(request, batch_size=sequences, across_episodes=True)
