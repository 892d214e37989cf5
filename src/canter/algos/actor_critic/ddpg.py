"""DDPG: Lillicrap et al. 2016, "Continuous control with deep reinforcement learning".

Exploration noise is Gaussian; `noise_correlation` makes it the paper's Ornstein-Uhlenbeck process.
A small penalty keeps the actor's tanh from saturating, where it would stop learning for good.

A hybrid action is a discrete choice, and a point that holds the arguments of all the choices. The
actor then also gives logits of the choice, after Hausknecht and Stone 2016. Their critic reads
those logits. This one is shown the point and values each choice, and the actor maximises the mean
under its softmax. The tanh and the penalty stand for their inverted gradients.
"""

from functools import partial
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.actor_critic.base import ActorCritic
from canter.algos.actor_critic.critics import PerAction, cost_q, update_cost_critics
from canter.algos.actor_critic.deterministic import (
    NOISE_AFTER_INIT,
    DeterministicModel,
    DeterministicOptions,
    noisy_point,
    update_actor_and_targets,
)
from canter.algos.actor_critic.networks import Noise
from canter.algos.common.joint import ActionLayout, check_joint
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Algorithm, Update
from canter.core.experience import Obs
from canter.core.options import Options
from canter.core.schedule import Clock, Schedule, ScheduledShare, constant, linear, without
from canter.core.spec import Spec
from canter.maths.choices import Values, explore_epsilon_greedy, gather, greedy
from canter.maths.distributions import Point
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition


class DDPG(ActorCritic, DeterministicOptions):
    about: ClassVar = About("ddpg", "control", "Lillicrap et al. 2016", ("continuous", "hybrid"))
    chooses_by: ClassVar[Literal["branch", "joint", "critics"]] = "joint"
    acting_options: ClassVar[tuple[str, ...]] = ("action_noise", "epsilon")
    parts_with_targets: ClassVar = ("actor", "critics", "cost_critics")

    epsilon: ScheduledShare = linear(1.0, 0.1, fraction=0.2)
    """Hybrid actions: the probability of a random legal choice, beside the noise on the point."""

    def update(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """This is one step of algorithm 1."""
        next_action = self.greedy_action(state.target, batch.next_obs)
        state, metrics, td_errors = self.update_critic(state, batch, next_action, clock)
        state, cost_metrics = update_cost_critics(self.optimizer, state, batch, next_action, clock)
        objective = partial(self.actor_objective, batch.obs, state.multiplier)
        state, actor_metrics = update_actor_and_targets(self, state, batch.obs, objective, clock)
        return Update(state, metrics | cost_metrics | actor_metrics, td_errors)

    def update_critic(
        self, state: TrainState, batch: Transition, next_action: Array, clock: Clock
    ) -> Update:
        y = batch.reward + batch.discount * self.action_value(
            state.target, batch.next_obs, next_action
        )

        def loss(model: DeterministicModel) -> tuple[Array, Array]:
            q = self.action_value(model, batch.obs, batch.action)
            return squared_td_loss(q[None], y, batch.weight), jnp.abs(q - y)

        state, value, td_errors = self.optimizer.step(state, loss, clock, "critics")
        return Update(state, {"loss/q": value}, td_errors)

    def actor_objective(self, obs: Obs, multiplier: Any, model: Any, point: Point) -> PerAction:
        """This is equation 6: the critic's value of the actor's point, less any cost."""
        if not model.layout.branches:
            q = self.action_value(model, obs, point)
            return self.constraint.objective(q, cost_q(model, obs, point), multiplier)
        logits = self.choice_scores(model, obs, point, None)
        probabilities = jax.nn.softmax(logits, where=model.layout.legal(obs))
        return (probabilities * self.choice_values(model, obs, point)).sum(-1)

    def action_value(self, model: DeterministicModel, obs: Obs, action: Array) -> PerAction:
        if not model.layout.branches:
            return super().action_value(model, obs, action)
        values = self.choice_values(model, obs, model.layout.point(action))
        return gather(values, model.layout.choice(action))

    def choice_values(self, model: DeterministicModel, obs: Obs, point: Point) -> Values:
        return model.critics[0](obs.value, point)

    def choice_scores(
        self, model: DeterministicModel, obs: Obs, point: Point, key: PRNGKeyArray | None
    ) -> Values:
        """Their legal maximum is the choice made. There is a key only while exploring."""
        logits = model.actor(obs.value)[..., model.layout.size :]
        return logits if key is None else logits + jax.random.gumbel(key, logits.shape)

    def greedy_action(self, model: DeterministicModel, obs: Obs) -> Array:
        point, layout = model.point(obs), model.layout
        if not layout.branches:
            return point
        choice = greedy(self.choice_scores(model, obs, point, None), layout.legal(obs))
        return layout.action(choice, point)

    def exploring_action(
        self,
        model: DeterministicModel,
        obs: Obs,
        last_noise: Noise,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> tuple[Array, Noise]:
        point, last_noise = noisy_point(self, model.point(obs), last_noise, key, clock)
        if not model.layout.branches:
            return point, last_noise
        sample_key, coin_key = jax.random.split(jax.random.fold_in(key, 1))
        scores = self.choice_scores(model, obs, point, sample_key)
        epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilon(clock))
        choice, _ = explore_epsilon_greedy(coin_key, scores, epsilon, model.layout.legal(obs))
        return model.layout.action(choice, point), last_noise

    def noise_size(self, model: DeterministicModel) -> int:
        return model.layout.size

    def output_sizes(self, spec: Spec) -> tuple[int, int]:
        """Return how many outputs the actor has, with the point first, and how many the critic."""
        return spec.action_size + (spec.n_joint if spec.branches else 0), spec.n_joint

    def build(self, spec: Spec, key: PRNGKeyArray) -> DeterministicModel:
        actor_key, critic_key = jax.random.split(key)
        actor_outputs, critic_outputs = self.output_sizes(spec)
        return DeterministicModel(
            self.networks.actor(spec, actor_outputs, actor_key),
            self.networks.critics(spec, [critic_key], critic_outputs),
            self.networks.cost_critics(spec, key),
            ActionLayout(spec.branches, spec.action_size),
        )

    def schedules(self, spec: Spec) -> dict[str, Schedule]:
        found = super().schedules(spec)
        return found if spec.branches else without(found, "epsilon")

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"action_noise": NOISE_AFTER_INIT, "epsilon": 0.1}


class PointOnlyOptions(Options):
    """A variant for continuous actions alone lists this first among its parents."""

    chooses_by: ClassVar[Literal["branch", "joint", "critics"]] = "branch"
    acting_options: ClassVar[tuple[str, ...]] = ("action_noise",)
    epsilon: ClassVar = constant(0.0)
