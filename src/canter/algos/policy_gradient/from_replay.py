"""The base of the policy gradients that learn from replayed sequences."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

from jaxtyping import PRNGKeyArray
from pydantic import model_validator

from canter.algos.common.off_policy import as_sequences
from canter.algos.policy_gradient.base import PolicyGradient
from canter.core.algorithm import Phase, Replayed, Update
from canter.core.experience import Window
from canter.core.options import Count, Size
from canter.core.schedule import Clock


class FromReplay(PolicyGradient):
    """Each step is stored with the behaviour policy, which took it."""

    stores_policy: ClassVar = True

    n_steps: Size = 16
    batch_size: Size = 256
    """Steps in each gradient step, in whole sequences."""
    sequence_length: Size = 16
    """Steps in a replayed sequence. Neither returns nor gradients look further."""
    buffer_size: Size = 2048
    """Environment steps that the replay buffer holds. It bounds how far the policy has moved."""
    learning_starts: Count = 0
    """Environment steps before replay begins, or as many as fill a sequence in each environment."""
    gradient_steps: Size = 4
    """Gradient steps on replayed sequences, after each rollout."""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        smallest = min(p.data.capacity for p in self.phases() if isinstance(p.data, Replayed))
        if smallest < self.sequence_length * self.n_envs:
            raise ValueError(
                f"A buffer_size of {smallest} cannot hold sequence_length={self.sequence_length} "
                f"steps for each of n_envs={self.n_envs} environments."
            )
        if self.normalize_advantage and max(self.batch_size, self.sequence_length) == 1:
            raise ValueError("A minibatch of one step needs normalize_advantage=False.")
        return self

    @abstractmethod
    def update(self, state: Any, window: Window, key: PRNGKeyArray, clock: Clock) -> Update: ...

    def phases(self) -> tuple[Phase, ...]:
        data, repeats = self.replay_request(self.buffer_size, self.batch_size), self.gradient_steps
        return (Phase("learn", self.update, data, after=self.replay_starts, repeats=repeats),)

    @property
    def replay_starts(self) -> int:
        return max(self.learning_starts, self.sequence_length * self.n_envs)

    def replay_request(self, capacity: int, steps: int) -> Replayed:
        return as_sequences(Replayed(capacity, steps, self.sequence_length))
