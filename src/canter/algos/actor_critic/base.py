"""The base of the off-policy actor-critics.

An algorithm gives its model, its actions and its update on a batch of transitions. It holds an
`optimizer`, its `networks` and a `constraint`, each of which a variant may replace.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import model_validator

from canter.algos.actor_critic.critics import (
    CRITIC_MODEL_OPTIONS,
    CriticOptions,
    Optimizer,
    PerAction,
    cost_q,
    q_values,
)
from canter.algos.actor_critic.networks import Feedforward, Noise, Recurrent
from canter.algos.common.asymmetric import AsymmetricOptions
from canter.algos.common.constraints import Constraint
from canter.algos.common.networks import MemoryOptions
from canter.algos.common.off_policy import OffPolicy
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Decision, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Options, Size
from canter.core.schedule import Clock
from canter.maths.returns import Transition
from canter.nets.network import Activation


class ActorCritic(OffPolicy, CriticOptions, AsymmetricOptions, MemoryOptions):
    model_options: ClassVar[tuple[str, ...]] = (*CRITIC_MODEL_OPTIONS, "memory")
    parts_with_targets: ClassVar[tuple[str, ...]] = ("critics", "cost_critics")

    # Where one step changes little, an actor would follow the kinks of a ReLU critic's fit.
    activation_fn: Activation = "elu"
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent cell after the first hidden layer of each network."""
    sequence_length: Size | None = None
    """With memory: steps in a replayed sequence, all of which count in batch_size. None is 16."""

    @model_validator(mode="after")
    def _check_sequences(self) -> Self:
        if self.sequence_length is not None and self.memory is None:
            raise ValueError('sequence_length needs memory="gru" or memory="lstm".')
        return self

    @abstractmethod
    def update(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update: ...

    @abstractmethod
    def greedy_action(self, model: Any, obs: Obs) -> Array: ...

    @abstractmethod
    def exploring_action(
        self, model: Any, obs: Obs, last_noise: Noise, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Array, Noise]: ...

    @abstractmethod
    def noise_size(self, model: Any) -> int:
        """Return how many random numbers an exploring step passes on, if they are correlated."""

    @property
    def optimizer(self) -> Optimizer:
        return Optimizer(self)

    @property
    def networks(self) -> Feedforward:
        return Feedforward(self) if self.memory is None else Recurrent(self)

    @property
    def constraint(self) -> Constraint:
        return Constraint()

    def action_value(self, model: Any, obs: Obs, action: Array) -> PerAction:
        """Return the critics' estimate, which is the smallest of theirs."""
        return q_values(model.critics, obs, action).min(0)

    def init(self, model: Any) -> TrainState:
        return TrainState.of(model, self.parts_with_targets, self.constraint.initial_multiplier())

    def phases(self) -> tuple[Phase, ...]:
        learning = self.replay_phase(self.learn, self.networks.replay_request())
        return *self.constraint.phases(), learning

    def learn(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        state, metrics, td_errors = self.update(
            state, self.networks.transitions(window), key, clock
        )
        assert td_errors is not None
        return Update(state, metrics, self.networks.priorities(td_errors, window))

    def begin(self, model: Any) -> Any:
        noise = None if self.noise_correlation is None else jnp.zeros(self.noise_size(model))
        return self.networks.begin(model, noise)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        obs, noise = self.networks.observe(memory, obs)
        if explore:
            action, noise = self.exploring_action(model, obs, noise, key, clock)
        else:
            action = self.greedy_action(model, obs)
        return self.networks.decision(model, obs, action, noise)

    def value(self, model: Any, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        obs, _ = self.networks.observe(memory, obs)
        values = self.action_value(model, obs, self.greedy_action(model, obs))
        return self.networks.reported_value(values, obs)

    def cost_value(self, model: Any, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        obs, _ = self.networks.observe(memory, obs)
        values = cost_q(model, obs, self.greedy_action(model, obs))
        return super().cost_value(model, memory, obs) if values is None else values


class NoMemoryOptions(Options):
    """A variant whose networks or data rule memory out lists this first among its parents."""

    memory: ClassVar[Any] = None
    sequence_length: ClassVar[Any] = None
