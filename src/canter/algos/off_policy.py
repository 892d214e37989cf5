"""What all algorithms that learn from replay share: when to learn, and from which steps."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from canter.core.agent import Algorithm, Phase, Priorities, Replayed, Update
from canter.core.options import Count, Share, Size
from canter.core.schedule import Schedule, ScheduledShare, linear


class OffPolicy(Algorithm):
    buffer_size: Size = 1_000_000
    """Environment steps that replay holds."""
    batch_size: Size = 256
    """Transitions in each gradient step."""
    learning_starts: Count = 1000
    """Environment steps of random actions before learning begins."""
    train_freq: Size | Literal["episode"] = 1
    """Steps of each copy between rounds of learning, or "episode" for each episode's end."""
    gradient_steps: Size | Literal[-1] = 1
    """Gradient steps in each round; -1 is one for each environment step collected."""
    return_steps: Size = 1
    """Rewards summed before bootstrapping (n-step returns)."""
    noise_correlation: Annotated[Share, Field(lt=1)] | None = None
    """Between the exploration noise of one step and the next; about 0.95 suits sparse rewards."""
    prioritized_replay: bool = False
    """Replay steps more often the larger their last error was (Schaul et al. 2016)."""
    priority_alpha: Share = 0.6
    """Exponent of the priorities; 0 is uniform."""
    priority_beta: ScheduledShare = linear(0.4, 1.0)
    """Exponent of the importance weights; 1 corrects in full."""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.train_freq == "episode" and self.n_envs != 1:
            raise ValueError(f'train_freq="episode" needs n_envs=1, not {self.n_envs}.')
        if self.return_steps * self.n_envs > self.buffer_size:
            raise ValueError(
                f"buffer_size={self.buffer_size} cannot hold return_steps={self.return_steps} "
                f"steps of each of n_envs={self.n_envs} copies."
            )
        return self

    @property
    def horizon(self) -> int:
        return 1 if self.train_freq == "episode" else self.train_freq

    def schedules(self) -> dict[str, Schedule]:
        unused = () if self.prioritized_replay else ("priority_beta",)
        return {name: value for name, value in super().schedules().items() if name not in unused}

    def replay_phase(self, update: Callable[..., Update]) -> Phase:
        priorities = Priorities(self.priority_alpha, self.priority_beta)
        return Phase(
            "learn",
            update,
            Replayed(
                self.buffer_size,
                self.batch_size,
                self.return_steps,
                priorities if self.prioritized_replay else None,
            ),
            every="episode" if self.train_freq == "episode" else "iteration",
            after=self.learning_starts,
            repeats=self.gradient_steps,
        )
