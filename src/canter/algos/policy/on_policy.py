"""Learning from the newest rollout, in epochs of minibatches."""

from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import model_validator

from canter.algos.policy.learner import Examples, PerStep, PolicyLearner, PolicyState
from canter.core.agent import Fresh, Phase, Recent, Update
from canter.core.experience import Step
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.maths.averages import explained_variance

USUAL_SEQUENCE_LENGTH = 32


class OnPolicy(PolicyLearner):
    n_steps: Size = 256
    batch_size: Size | None = 128
    n_epochs: Size = 10
    """Passes over each rollout."""

    @model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if self.sequence_length is not None and self.memory is None:
            raise ValueError('sequence_length needs memory="gru" or memory="lstm".')
        if self.n_steps % self._length:
            raise ValueError(f"sequence_length={self._length} must divide n_steps={self.n_steps}.")
        steps = self.steps_per_iteration * self._rollouts
        per_batch = self.sequences_per_batch(self._length, steps // self._length)
        if self.normalize_advantage and per_batch * self._length == 1:
            raise ValueError("A minibatch of one step needs normalize_advantage=False.")
        return self

    def objective(self, state: PolicyState, batch: Examples) -> PerStep:
        """The advantage that the policy follows."""
        return batch.advantage

    def cost_phases(self) -> tuple[Phase, ...]:
        return ()

    @property
    def _rollouts(self) -> int:
        """That an update is given."""
        return 1

    @property
    def _length(self) -> int:
        """Without memory, a sequence is one step."""
        if self.memory is None:
            return 1
        lengths = range(min(USUAL_SEQUENCE_LENGTH, self.n_steps), self.n_steps + 1)
        return self.sequence_length or next(n for n in lengths if self.n_steps % n == 0)

    def minibatches_in(self, rollouts: int) -> int:
        sequences = rollouts * self.steps_per_iteration // self._length
        return sequences // self.sequences_per_batch(self._length, sequences)

    def phases(self) -> tuple[Phase, ...]:
        steps = self.n_epochs * self.minibatches_in(self._rollouts)
        data = Fresh() if self._rollouts == 1 else Recent(self._rollouts)
        return *self.cost_phases(), Phase("learn", self.update, data, gradient_steps=steps)

    def in_sequences(self, batch: Examples) -> Examples:
        def cut(x: Array) -> Array:  # (steps, n_envs) -> (length, sequences)
            x = x.reshape(-1, self._length, *x.shape[1:]).swapaxes(0, 1)
            return x.reshape(self._length, -1, *x.shape[3:])

        return jax.tree.map(cut, batch)

    def examples(self, state: PolicyState, rollout: Step) -> Examples:
        batch = self.judged(state.model, rollout)
        if batch.value_target is not None:  # its distance from the critic's value is the advantage
            share = explained_variance(batch.value_target, batch.advantage, batch.obs.alive)
            batch = batch._replace(explained_variance=jnp.full_like(batch.advantage, share))
        return self.in_sequences(batch._replace(advantage=self.objective(state, batch)))

    def update(self, state: PolicyState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        loss = partial(self.loss, clock=clock)
        return self.epochs(self.n_epochs, state, self.examples(state, rollout), loss, key, clock)
