"""Critics Q(s, a) and their optimiser, for the actor-critics online and offline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from canter.algos.common.networks import NetworkOptions
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Metrics, Update
from canter.core.experience import Obs
from canter.core.options import Positive, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.jaxutil.tracing import shapes_of
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition

CRITIC_PARTS = "critics", "cost_critics", "state_value"
CRITIC_MODEL_OPTIONS = (
    *("norm_obs", "norm_reward", "net_arch", "activation_fn", "critic_arch", "layer_norm"),
)

Critics = tuple[Any, ...]
PerAction = Float[Array, "*samples batch"]


class CriticOptions(NetworkOptions):
    learning_rate: ScheduledAmount = linear(2e-3, 1e-4)
    """Adam's learning rate, for every network that has none of its own."""
    critic_learning_rate: ScheduledAmount | None = None
    """Adam's learning rate for the critics. None is learning_rate."""
    adam_eps: Positive = 1e-8
    """Adam's ε, which is added to the root of the second moment."""
    critic_arch: tuple[Size, ...] | None = None
    """Widths of the critics' hidden layers. None is net_arch."""
    layer_norm: bool = False
    """Apply layer normalisation in the critics, which keeps values from diverging."""
    tau: Share = 0.02
    """Rate of the target networks' Polyak update."""
    return_steps: Size = 1
    """Rewards summed before bootstrapping (n-step returns)."""


@dataclass(frozen=True)
class Optimizer:
    """This is Adam, at the learning rate that the options give each part of the model."""

    options: CriticOptions
    momentum: float = 0.9

    def step(
        self, state: TrainState, loss: Callable[[Any], tuple[Array, Any]], clock: Clock, *parts: str
    ) -> tuple[TrainState, Float[Array, ""], Any]:
        options = self.options
        rate = (parts[0] in CRITIC_PARTS and options.critic_learning_rate) or options.learning_rate
        return state.gradient_step(
            loss, rate(clock), *parts, momentum=self.momentum, eps=options.adam_eps
        )


def q_values(critics: Critics, obs: Obs, action: Array) -> Float[Array, "critics *samples batch"]:
    return jnp.stack([critic(obs.value, action)[..., 0] for critic in critics])


def cost_q(model: Any, obs: Obs, action: Array) -> PerAction | None:
    """A policy seeks out the errors that make it look cheap, so the larger estimate counts."""
    return q_values(model.cost_critics, obs, action).max(0) if model.cost_critics else None


def regress_critics(
    optimizer: Optimizer, state: TrainState, batch: Transition, y: PerAction, clock: Clock
) -> Update:
    """Take one step of every critic towards the targets `y`."""

    def loss(model: Any) -> tuple[Array, Array]:
        q = q_values(model.critics, batch.obs, batch.action)
        return squared_td_loss(q, y, batch.weight), jnp.abs(q - y).mean(0)

    state, value, td_errors = optimizer.step(state, loss, clock, "critics")
    return Update(state, {"loss/q": value}, td_errors)


def update_cost_critics(
    optimizer: Optimizer, state: TrainState, batch: Transition, next_action: Array, clock: Clock
) -> tuple[TrainState, Metrics]:
    """Regress the cost critics on c + γ Q̄c(s′, a′). Only a constraint brings any."""
    next_cost = cost_q(state.target, batch.next_obs, next_action)
    if next_cost is None:
        return state, {}
    y = batch.cost + batch.discount * next_cost

    def loss(model: Any) -> tuple[Array, None]:
        q = q_values(model.cost_critics, batch.obs, batch.action)
        return squared_td_loss(q, y, batch.weight), None

    state, value, _ = optimizer.step(state, loss, clock, "cost_critics")
    return state, {"loss/cost_q": value}


def delayed(
    state: TrainState, delay: int, step: Callable[[], tuple[TrainState, Metrics]]
) -> tuple[TrainState, Metrics]:
    """Take `step` once for every `delay` steps of the critics.

    Metrics are logged as means over all steps, so those that it gives count `delay` times.
    """
    no_metrics = jax.tree.map(jnp.zeros_like, shapes_of(step)[1])
    is_due = state.optimizers["critics"].steps % delay == 0
    state, metrics = jax.lax.cond(is_due, step, lambda: (state, no_metrics))
    return state, jax.tree.map(lambda value: delay * value, metrics)
