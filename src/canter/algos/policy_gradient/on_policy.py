"""The base of the policy gradients that learn from the newest rollout."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
from jaxtyping import Array, PRNGKeyArray
from pydantic import model_validator

from canter.algos.policy_gradient.base import PolicyGradient
from canter.algos.policy_gradient.batch import RolloutBatch
from canter.core.algorithm import Fresh, Phase, Recent, Update
from canter.core.experience import Step
from canter.core.options import Size
from canter.core.schedule import Clock

USUAL_SEQUENCE_LENGTH = 32


class OnPolicy(PolicyGradient):
    rollouts_per_update: ClassVar[int] = 1

    n_steps: Size = 256
    batch_size: Size | None = 128
    n_epochs: Size = 10
    """Passes over each rollout."""

    @model_validator(mode="after")
    def _check_sequences(self) -> Self:
        length = self.bptt_length
        if self.sequence_length is not None and self.memory is None:
            raise ValueError('sequence_length needs memory="gru" or memory="lstm".')
        if self.n_steps % length:
            raise ValueError(f"sequence_length={length} must divide n_steps={self.n_steps}.")
        sequences = self.steps_per_iteration * self.rollouts_per_update // length
        if (
            self.normalize_advantage
            and self.sequences_per_minibatch(length, sequences) * length == 1
        ):
            raise ValueError("A minibatch of one step needs normalize_advantage=False.")
        return self

    @abstractmethod
    def update(self, state: Any, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update: ...

    def phases(self) -> tuple[Phase, ...]:
        rollouts = self.rollouts_per_update
        data = Fresh() if rollouts == 1 else Recent(rollouts)
        steps = self.n_epochs * self.minibatches_per_epoch(rollouts)
        return *self.constraint.phases(), Phase("learn", self.update, data, gradient_steps=steps)

    @property
    def bptt_length(self) -> int:
        """Return the steps in a sequence, which without memory is one."""
        if self.memory is None:
            return 1
        lengths = range(min(USUAL_SEQUENCE_LENGTH, self.n_steps), self.n_steps + 1)
        return self.sequence_length or next(n for n in lengths if self.n_steps % n == 0)

    def minibatches_per_epoch(self, rollouts: int = 1) -> int:
        sequences = rollouts * self.steps_per_iteration // self.bptt_length
        return sequences // self.sequences_per_minibatch(self.bptt_length, sequences)

    def to_sequences(self, batch: RolloutBatch) -> RolloutBatch:
        """Cut the axes `(n_steps, n_envs)` into `(bptt_length, sequences)`."""

        def cut(x: Array) -> Array:
            x = x.reshape(-1, self.bptt_length, *x.shape[1:]).swapaxes(0, 1)
            return x.reshape(self.bptt_length, -1, *x.shape[3:])

        return jax.tree.map(cut, batch)
