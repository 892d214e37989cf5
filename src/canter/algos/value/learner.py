"""The learner of the value family: ε-greedy acting, stored steps and a target network.

A member gives its network, the action values that follow from it, and its loss. An action of
several parts is one joint choice, with one value for each combination.
"""

import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.from_store import FromStore
from canter.algos.joint import check_joint
from canter.algos.off_policy import OffPolicy
from canter.core.agent import Algorithm, Decision, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, ScheduledShare, linear
from canter.core.spec import Spec
from canter.maths.branches import Branches, from_joint, legal_joint
from canter.maths.choices import (
    Choice,
    Draws,
    Legal,
    chosen,
    epsilon_greedy,
    greedy,
    next_draws,
)
from canter.maths.returns import Transition, n_step
from canter.nets.adam import Adam
from canter.nets.network import Network


def duel(outputs: Float[Array, "*batch 1+actions"]) -> Float[Array, "*batch actions"]:
    """A state's value plus centred advantages (Wang et al. 2016, equation 9)."""
    value, advantages = outputs[..., :1], outputs[..., 1:]
    return value + advantages - advantages.mean(-1, keepdims=True)


class QModel(eqx.Module):
    q: Network
    branches: Branches = eqx.field(static=True)
    auxiliary: Any = None  # what a member learns beside the network


class QState(NamedTuple):
    model: Any
    target: Any
    optimizer: Adam
    auxiliary: Any = None


class Fit(NamedTuple):
    losses: dict[str, Float[Array, ""]]  # to log; the step descends on their sum
    priorities: Float[Array, " batch"]


class OnlineQ(OffPolicy):
    """Replay, with the defaults that suit this family."""

    buffer_size: Size = 100_000
    batch_size: Size = 64
    train_freq: Size | Literal["episode"] = 4
    net_arch: tuple[Size, ...] = (64, 64)

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"epsilon": 0.05}


class ValueLearner(FromStore):
    """What holds with memory and without."""

    acting_options: ClassVar[tuple[str, ...]] = ("epsilon",)
    model_options: ClassVar[tuple[str, ...]] = (
        "norm_obs",
        "norm_reward",
        "net_arch",
        "activation_fn",
    )

    learning_rate: ScheduledAmount = linear(1.5e-3, 0.0)
    """Adam's step size."""
    adam_eps: Positive = 1e-8
    """Adam's ε, which is added to the root of the second moment."""
    epsilon: ScheduledShare = linear(1.0, 0.02, fraction=0.2)
    """The chance of a random legal action while exploring."""
    target_update_interval: Size = 250
    """Environment steps between updates of the target network."""
    tau: Share = 1.0
    """How far the target network moves at each update; 1 copies."""
    max_grad_norm: Positive | None = 10.0
    """Longest gradient allowed, or None for no limit."""

    @abstractmethod
    def fit(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> Fit:
        """How far the model is from what these steps say."""

    @property
    @abstractmethod
    def window_length(self) -> int: ...

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def init(self, model: Any) -> QState:
        return QState(model, model, Adam.of(model))

    def blank_draws(self, model: Any) -> Draws | None:
        return None if self.correlation is None else jnp.zeros(1 + math.prod(model.branches))

    def chance_of_random(self, clock: Clock, rows: int) -> Array:
        return self.epsilon(clock)

    def explore(
        self, q: Array, legal: Legal, before: Draws | None, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Choice, Draws | None]:
        """An ε-greedy choice, and the draws to remember."""
        draws, before = next_draws(key, q, before, self.correlation)
        epsilon = jnp.where(self.warming_up(clock), 1.0, self.chance_of_random(clock, len(q)))
        return epsilon_greedy(draws, q, epsilon, legal), before

    def phases(self) -> tuple[Phase, ...]:
        interval = self.target_update_interval
        move_target = Phase("target", self.move_target, None, every=interval, gradient_steps=0)
        return move_target, self.store_phase(self.learn, self.window_length)

    def move_target(self, state: QState, batch: None, key: PRNGKeyArray, clock: Clock) -> Update:
        target = optax.incremental_update(state.model, state.target, self.tau)
        return Update(state._replace(target=target), {})

    def learn(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        def total(model: Any) -> tuple[Any, Fit]:
            fit = self.fit(model, state.target, window, key)
            return sum(fit.losses.values()), fit

        grads, fit = jax.grad(total, has_aux=True)(state.model)
        model, optimizer = state.optimizer.step(
            state.model, grads, self.learning_rate(clock), self.max_grad_norm, self.adam_eps
        )
        return Update(state._replace(model=model, optimizer=optimizer), *fit)


class QLearner(ValueLearner):
    """Without memory: each window is folded into one transition."""

    return_steps: Size = 3
    """Rewards summed before bootstrapping (n-step returns)."""

    @property
    def window_length(self) -> int:
        return self.return_steps

    @abstractmethod
    def q_values(self, model: Any, obs: Obs) -> Float[Array, "batch actions"]:
        """The value of every joint action. The model's `branches` say how they are numbered."""

    @abstractmethod
    def losses(
        self, model: Any, target: Any, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        """The loss of each transition, and its new priority."""

    def exploring_values(self, model: Any, obs: Obs, key: PRNGKeyArray) -> Array:
        """What the choices that are not random maximise, while exploring."""
        return self.q_values(model, obs)

    def legal(self, model: Any, obs: Obs) -> Legal:
        return legal_joint(model.branches, obs.mask)

    def action_of(self, model: Any, choice: Choice) -> Array:
        return from_joint(model.branches, choice)

    def best(self, model: Any, obs: Obs) -> Choice:
        return greedy(self.q_values(model, obs), self.legal(model, obs))

    def begin(self, model: Any) -> Draws | None:
        return self.blank_draws(model)

    def act(
        self,
        model: Any,
        memory: Draws | None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if not explore:
            return Decision(self.action_of(model, self.best(model, obs)), memory)
        q = self.exploring_values(model, obs, jax.random.fold_in(key, 1))
        choice, memory = self.explore(q, self.legal(model, obs), memory, key, clock)
        return Decision(self.action_of(model, choice), memory)

    def value(self, model: Any, memory: Draws | None, obs: Obs) -> Float[Array, " batch"]:
        return chosen(self.q_values(model, obs), self.best(model, obs))

    def fit(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> Fit:
        losses, priorities = self.losses(model, target, n_step(window, self.gamma), key)
        return Fit({"loss/q": (window.weight * losses).mean()}, priorities)
