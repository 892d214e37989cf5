"""DQN: Mnih et al. 2015, "Human-level control through deep reinforcement learning".

Double Q-learning (van Hasselt et al. 2016), dueling heads (Wang et al. 2016) and n-step returns are
options. An action of several parts is one joint choice, with one value for each combination.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.joint import check_joint
from canter.algos.common.networks import new_network
from canter.algos.common.off_policy import OffPolicy, whole_run_capacity
from canter.core.algorithm import About, Algorithm, Decision, Metrics, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, ScheduledShare, linear
from canter.core.spec import DISCRETE, Spec
from canter.core.units import PositiveReward
from canter.maths.branches import Branches, from_joint, legal_joint, to_joint
from canter.maths.choices import (
    Choice,
    Draws,
    Values,
    explore_epsilon_greedy,
    gather,
    greedy,
    initial_draws,
)
from canter.maths.losses import dueling_q, huber
from canter.maths.returns import Transition, n_step
from canter.nets.adam import Adam
from canter.nets.network import Network

PerTransition = Float[Array, " batch"]


class QModel(eqx.Module):
    q: Network
    branches: Branches = eqx.field(static=True)


class QState(NamedTuple):
    model: Any
    target: Any
    optimizer: Adam


class QLosses(NamedTuple):
    terms: Metrics  # each is logged, and the gradient step is on their sum
    priorities: PerTransition


class QLearningOptions(Algorithm):
    """These are the options of every Q-learner with a target network."""

    acting_options: ClassVar[tuple[str, ...]] = ("epsilon",)
    model_options: ClassVar[tuple[str, ...]] = (
        "norm_obs",
        "norm_reward",
        "net_arch",
        "activation_fn",
    )

    learning_rate: ScheduledAmount = linear(1.5e-3, 0.0)
    """Adam's learning rate."""
    adam_eps: Positive = 1e-8
    """Adam's ε, which is added to the root of the second moment."""
    epsilon: ScheduledShare = linear(1.0, 0.02, fraction=0.2)
    """The probability of a random legal action while exploring."""
    target_update_interval: Size = 250
    """Environment steps between updates of the target network."""
    tau: Share = 1.0
    """Rate of the target network's Polyak update; 1 copies."""
    max_grad_norm: Positive | None = 10.0
    """The global norm that gradients are clipped to, or None for no clipping."""


class DQN(OffPolicy, QLearningOptions):
    about: ClassVar = About("dqn", "value", "Mnih et al. 2015", DISCRETE)
    model_options: ClassVar[tuple[str, ...]] = (*QLearningOptions.model_options, "dueling")

    buffer_size: Size = 100_000
    """Environment steps that the replay buffer holds. By default it grows to hold a longer run
    whole, up to a million steps or 1 GB of observations."""
    batch_size: Size = 64
    train_freq: Size | Literal["episode"] = 4
    net_arch: tuple[Size, ...] = (64, 64)
    return_steps: Size = 3
    """Rewards summed before bootstrapping (n-step returns)."""
    double_q: bool = True
    """Choose the next action with the online network, and value it with the target network."""
    dueling: bool = False
    """Learn a state value and advantages, and add them."""
    huber_delta: PositiveReward | None = None
    """The TD error beyond which the Huber loss is linear, or None for the squared error."""

    def td_loss(
        self, model: Any, target: Any, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """Return each transition's loss, as in algorithm 1, and its new priority."""
        next_action = self.greedy_choice(model if self.double_q else target, batch.next_obs)
        next_q = gather(self.q_values(target, batch.next_obs), next_action)
        y = batch.reward + batch.discount * next_q  # the discount is zero on termination
        q = gather(self.q_values(model, batch.obs), to_joint(model.branches, batch.action))
        td_error = jax.lax.stop_gradient(y) - q
        return huber(td_error, self.huber_delta), jnp.abs(td_error)

    def loss(self, model: Any, target: Any, window: Window, key: PRNGKeyArray) -> QLosses:
        losses, priorities = self.td_loss(model, target, n_step(window, self.gamma), key)
        return QLosses({"loss/q": (window.weight * losses).mean()}, priorities)

    def update(self, state: Any, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        return q_learning_step(
            self, state, lambda m: self.loss(m, state.target, window, key), clock
        )

    def phases(self) -> tuple[Phase, ...]:
        request = self.replay_request(self.return_steps)
        return target_update_phase(self), self.replay_phase(self.update, request)

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        network = new_network(self, spec.observation_space, spec.n_joint + self.dueling, key)
        return QModel(network, spec.branches)

    def init(self, model: Any) -> Any:
        return QState(model, model, Adam.of(model))

    def q_values(self, model: Any, obs: Obs) -> Values:
        outputs = model.q(obs.value)
        return dueling_q(outputs) if self.dueling else outputs

    def greedy_choice(self, model: Any, obs: Obs) -> Choice:
        return greedy(self.q_values(model, obs), legal_joint(model.branches, obs.mask))

    def exploring_values(self, model: Any, obs: Obs, key: PRNGKeyArray) -> Values:
        """Return what the choices that are not random maximise while exploring."""
        return self.q_values(model, obs)

    def begin(self, model: Any) -> Draws | None:
        return initial_draws(self.noise_correlation, math.prod(model.branches))

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        if not explore:
            return Decision(from_joint(model.branches, self.greedy_choice(model, obs)), memory)
        q = self.exploring_values(model, obs, jax.random.fold_in(key, 1))
        epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilon(clock))
        choice, memory = explore_epsilon_greedy(
            key, q, epsilon, legal_joint(model.branches, obs.mask), memory, self.noise_correlation
        )
        return Decision(from_joint(model.branches, choice), memory)

    def value(self, model: Any, memory: Any, obs: Obs) -> PerTransition:
        return gather(self.q_values(model, obs), self.greedy_choice(model, obs))

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    @classmethod
    def defaults_for(cls, steps: int, spec: Spec) -> dict[str, Any]:
        """A buffer that holds only good play lets the network forget what the other actions do."""
        usual = DQN.model_fields["buffer_size"].default
        if cls.model_fields["buffer_size"].default != usual:  # a variant has chosen its own
            return {}
        return {"buffer_size": max(usual, whole_run_capacity(steps, spec))}

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"epsilon": EPSILON_AFTER_INIT}


EPSILON_AFTER_INIT = 0.05


def q_learning_step(
    options: QLearningOptions, state: Any, loss: Callable[[Any], QLosses], clock: Clock
) -> Update:
    """Take one Adam step of the online network on the sum of the terms of `loss(model)`."""

    def total_loss(model: Any) -> tuple[Any, QLosses]:
        losses = loss(model)
        return sum(losses.terms.values()), losses

    grads, losses = jax.grad(total_loss, has_aux=True)(state.model)
    model, optimizer = state.optimizer.step(
        state.model, grads, options.learning_rate(clock), options.max_grad_norm, options.adam_eps
    )
    return Update(state._replace(model=model, optimizer=optimizer), *losses)


def target_update_phase(options: QLearningOptions) -> Phase:
    """Return the phase that moves the target network every so many steps: the paper's C."""

    def update_target(state: Any, batch: None, key: PRNGKeyArray, clock: Clock) -> Update:
        target = optax.incremental_update(state.model, state.target, options.tau)
        return Update(state._replace(target=target), {})

    return Phase("target", update_target, None, options.target_update_interval, gradient_steps=0)
