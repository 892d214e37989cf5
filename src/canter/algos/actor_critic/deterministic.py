"""What DDPG and TD3 share: an actor that gives one point of the unit box, and explores by noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.critics import Critics
from canter.algos.actor_critic.networks import Noise
from canter.algos.common.joint import ActionLayout
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import Metrics
from canter.core.experience import Obs
from canter.core.options import NonNegative, Options
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.maths.distributions import Point, exploration_noise, uniform_from

NOISE_AFTER_INIT = 0.1


class DeterministicOptions(Options):
    action_noise: ScheduledAmount = linear(0.3, 0.1)
    """Standard deviation of the Gaussian noise added while exploring, in the unit box."""
    output_penalty: NonNegative = 1e-3
    """Weight of the actor's squared outputs, which keeps its tanh from saturating for good."""


class DeterministicModel(NamedTuple):
    actor: Any
    critics: Critics
    cost_critics: Critics
    layout: ActionLayout

    def point(self, obs: Obs) -> Point:
        return jnp.tanh(self.actor(obs.value)[..., : self.layout.size])


def noisy_point(
    algo: Any, point: Point, last_noise: Noise, key: PRNGKeyArray, clock: Clock
) -> tuple[Point, Noise]:
    noise, last_noise = exploration_noise(key, point.shape, last_noise, algo.noise_correlation)
    noisy = jnp.clip(point + algo.action_noise(clock) * noise, -1, 1)
    return jnp.where(algo.is_warming_up(clock), uniform_from(noise), noisy), last_noise


def update_actor_and_targets(
    algo: Any,
    state: TrainState,
    obs: Obs,
    objective: Callable[[Any, Point], Array],
    clock: Clock,
    part: str = "actor",
) -> tuple[TrainState, Metrics]:
    """Take one step of the deterministic policy gradient, up the mean `objective(model, point)`."""

    def loss(model: Any) -> tuple[Array, None]:
        penalty = algo.output_penalty * jnp.mean(getattr(model, part)(obs.value) ** 2)
        return penalty - objective(model, model.point(obs)).mean(), None

    state, value, _ = algo.optimizer.step(state, loss, clock, part)
    return state.polyak_update(algo.tau), {"loss/policy": value}
