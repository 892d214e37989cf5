"""SAC: Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications".

The critics, the entropy and its target all refer to the unit box, so narrow or moving bounds do
not disturb the temperature. An n-step return leaves out the entropy of the steps in between.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.base import ActorCritic
from canter.algos.actor_critic.critics import (
    Critics,
    PerAction,
    cost_q,
    q_values,
    update_cost_critics,
)
from canter.algos.actor_critic.networks import Noise
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Metrics, Update
from canter.core.experience import Obs
from canter.core.options import Options, Positive, Real, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.core.units import NonNegativeReward
from canter.maths.averages import masked_mean
from canter.maths.distributions import (
    TanhGaussian,
    TruncatedGaussian,
    clip_log_std,
    exploration_noise,
    uniform_from,
)
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition


class TemperatureOptions(Options):
    n_critics: Size = 2
    """Critics, of which the smallest counts."""
    ent_coef: NonNegativeReward | Literal["auto"] = "auto"
    """The temperature α, or "auto" to tune it until the entropy meets its target."""
    ent_coef_init: Positive = 0.05
    """Where the tuned temperature starts, in normalised reward."""


class SACOptions(TemperatureOptions):
    target_entropy: Real | Literal["auto"] = "auto"
    """The entropy to hold, in the unit box; "auto" is minus the number of action dimensions."""
    backup_entropy: bool = True
    """Count the entropy of the next action in the critics' target."""
    distribution: Literal["tanh", "truncated"] = "tanh"
    """The policy: a Gaussian squashed by tanh, or one truncated at the edges of the unit box."""


class SACModel(NamedTuple):
    actor: Any
    critics: Critics
    log_temperature: Float[Array, ""]
    cost_critics: Critics


class SampledAction(NamedTuple):
    action: Array
    entropy_bonus: PerAction  # −α ln π


class SAC(ActorCritic, SACOptions):
    about: ClassVar = About("sac", "control", "Haarnoja et al. 2018", ("continuous",))
    model_options: ClassVar[tuple[str, ...]] = (
        *ActorCritic.model_options,
        "n_critics",
        "distribution",
    )

    def update(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """This is one gradient step of algorithm 1."""
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape))
        critic_key, actor_key = jax.random.fold_in(key, 1), jax.random.fold_in(key, 2)
        sampled = self.sample_action(state.model, batch.next_obs, next_noise)
        state, metrics, td_errors = self.update_critics(state, batch, sampled, critic_key, clock)
        state, cost_metrics = update_cost_critics(
            self.optimizer, state, batch, sampled.action, clock
        )
        state, actor_metrics = self.update_actor(state, batch.obs, noise, actor_key, clock)
        return Update(
            state.polyak_update(self.tau), metrics | cost_metrics | actor_metrics, td_errors
        )

    def update_critics(
        self,
        state: TrainState,
        batch: Transition,
        sampled: SampledAction,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> Update:
        """This is equation 5: the critics regress on the soft Bellman target."""
        y = batch.reward + batch.discount * self.soft_value(state, batch.next_obs, sampled, key)

        def loss(model: SACModel) -> tuple[Array, Array]:
            q = q_values(model.critics, batch.obs, batch.action)
            return squared_td_loss(q, y, batch.weight), jnp.abs(q - y).mean(0)

        state, value, td_errors = self.optimizer.step(state, loss, clock, "critics")
        return Update(state, {"loss/q": value}, td_errors)

    def soft_value(
        self, state: TrainState, obs: Obs, sampled: SampledAction, key: PRNGKeyArray
    ) -> PerAction:
        """This is equation 3, with the smallest of the target critics."""
        return q_values(state.target.critics, obs, sampled.action).min(0) + sampled.entropy_bonus

    def update_actor(
        self, state: TrainState, obs: Obs, noise: Array, key: PRNGKeyArray, clock: Clock
    ) -> tuple[TrainState, Metrics]:
        """This is equation 9, after which the temperature moves."""

        def loss(model: SACModel) -> tuple[Array, Array]:
            action, log_prob = self.policy(model, obs).from_noise(noise)
            q = self.actor_objective(state._replace(model=model), obs, action, key)
            per_row = temperature(self, model) * log_prob - q
            return masked_mean(per_row, obs.alive), -masked_mean(log_prob, obs.alive)

        state, value, entropy = self.optimizer.step(state, loss, clock, "actor")
        target = self.entropy_target(obs, noise.shape[-1])
        state, metrics = update_temperature(self, state, entropy, target, clock)
        return state, {"loss/policy": value} | metrics

    def actor_objective(
        self, state: TrainState, obs: Obs, action: Array, key: PRNGKeyArray
    ) -> PerAction:
        """Return what the actor maximises besides entropy: the smallest Q, less any cost."""
        q, cost = self.action_value(state.model, obs, action), cost_q(state.model, obs, action)
        return self.constraint.objective(q, cost, state.multiplier)

    def entropy_target(self, obs: Obs, action_size: Any) -> Any:
        return -action_size if isinstance(self.target_entropy, str) else self.target_entropy

    def policy(self, model: SACModel, obs: Obs) -> TanhGaussian | TruncatedGaussian:
        mean, log_std = jnp.split(model.actor(obs.value), 2, axis=-1)
        if self.distribution == "truncated":
            return TruncatedGaussian(jnp.tanh(mean), clip_log_std(log_std))
        return TanhGaussian(mean, clip_log_std(log_std))

    def sample_action(self, model: Any, obs: Obs, noise: Array) -> SampledAction:
        action, log_prob = self.policy(model, obs).from_noise(noise)
        return SampledAction(action, -temperature(self, model) * log_prob * self.backup_entropy)

    def greedy_action(self, model: SACModel, obs: Obs) -> Array:
        return self.policy(model, obs).greedy_action()

    def exploring_action(
        self, model: SACModel, obs: Obs, last_noise: Noise, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Array, Noise]:
        policy = self.policy(model, obs)
        shape, correlation = policy.log_std.shape, self.noise_correlation
        noise, last_noise = exploration_noise(key, shape, last_noise, correlation)
        action, _ = policy.from_noise(noise)
        return jnp.where(self.is_warming_up(clock), uniform_from(noise), action), last_noise

    def noise_size(self, model: SACModel) -> int:
        return model.actor.output.bias.shape[-1] // 2

    def new_critics(self, spec: Spec, keys: Iterable[PRNGKeyArray]) -> Critics:
        return self.networks.critics(spec, keys)

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        actor_key, *critic_keys = jax.random.split(key, 1 + self.n_critics)
        return SACModel(
            actor=self.networks.actor(spec, 2 * spec.action_size, actor_key),
            critics=self.new_critics(spec, critic_keys),
            log_temperature=jnp.log(jnp.float32(self.ent_coef_init)),
            cost_critics=self.networks.cost_critics(spec, key),
        )


def temperature(options: TemperatureOptions, model: Any) -> Float[Array, ""]:
    is_tuned = isinstance(options.ent_coef, str)
    return jnp.exp(model.log_temperature) if is_tuned else jnp.asarray(options.ent_coef)


def update_temperature(
    algo: Any, state: TrainState, entropy: Array, target_entropy: Any, clock: Clock
) -> tuple[TrainState, Metrics]:
    """This is equation 18, in ln α, which falls while the entropy is above its target."""
    metrics = {"policy/entropy": entropy, "policy/temperature": temperature(algo, state.model)}

    def loss(model: Any) -> tuple[Array, None]:
        return model.log_temperature * (entropy - target_entropy), None

    if isinstance(algo.ent_coef, str):
        state, *_ = algo.optimizer.step(state, loss, clock, "log_temperature")
    return state, metrics
