"""Soft actor-critic: Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications".

The critics, the entropy and its target all refer to the unit box, so narrow or moving bounds do
not disturb the temperature. An n-step return leaves out the entropy of the steps in between.
"""

from typing import ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.off_policy import OffPolicy
from canter.core.agent import About, Decision, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Positive, Real, Share, Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import Spec
from canter.maths.distributions import (
    TanhGaussian,
    TruncatedGaussian,
    clip_log_std,
    correlated_noise,
    uniform_from,
)
from canter.maths.returns import n_step
from canter.nets.adam import Adam
from canter.nets.network import Activation, Network

Critics = tuple[Network, ...]
Noise = Float[Array, "*batch action_size"] | None  # of the step before, if it is correlated


class SacModel(NamedTuple):
    actor: Network
    critics: Critics
    log_temperature: Float[Array, ""]


class SacState(NamedTuple):
    model: SacModel
    target_critics: Critics
    actor_optimizer: Adam
    critic_optimizer: Adam
    temperature_optimizer: Adam


def q_values(critics: Critics, obs: Obs, action: Array) -> Float[Array, "critics batch"]:
    return jnp.stack([critic(obs.value, action)[..., 0] for critic in critics])


@final
class SAC(OffPolicy):
    about: ClassVar = About("sac", "control", "Haarnoja et al. 2018", ("continuous",))

    learning_rate: ScheduledAmount = constant(1e-3)
    """Adam's step size, for the actor, the critics and the temperature."""
    tau: Share = 0.005
    """How far the target critics move at each gradient step."""
    ent_coef: NonNegative | Literal["auto"] = "auto"
    """The temperature, or "auto" to tune it until the entropy meets its target."""
    ent_coef_init: Positive = 1.0
    """Where the tuned temperature starts."""
    target_entropy: Real | Literal["auto"] = "auto"
    """In the unit box; "auto" is minus the number of action dimensions."""
    distribution: Literal["tanh", "truncated"] = "tanh"
    """The policy: a Gaussian squashed by tanh, or one cut off at the edges of the unit box."""
    net_arch: tuple[Size, ...] = (256, 256)
    """Widths of the hidden layers."""
    activation_fn: Activation = "relu"
    """Nonlinearity of the hidden layers."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> SacModel:
        def network(outputs: int, key: PRNGKeyArray, action_inputs: int = 0) -> Network:
            return Network(
                spec.observation_space,
                self.net_arch,
                outputs,
                key,
                activation=self.activation_fn,
                action_inputs=action_inputs,
            )

        actor_key, *critic_keys = jax.random.split(key, 3)
        return SacModel(
            actor=network(2 * spec.action_size, actor_key),
            critics=tuple(network(1, key, spec.action_size) for key in critic_keys),
            log_temperature=jnp.log(jnp.float32(self.ent_coef_init)),
        )

    def init(self, model: SacModel) -> SacState:
        return SacState(model, model.critics, *(Adam.of(part) for part in model))

    def policy(self, actor: Network, obs: Obs) -> TanhGaussian | TruncatedGaussian:
        mean, log_std = jnp.split(actor(obs.value), 2, axis=-1)
        log_std = clip_log_std(log_std)
        if self.distribution == "truncated":
            return TruncatedGaussian(jnp.tanh(mean), log_std)
        return TanhGaussian(mean, log_std)

    def begin(self, model: SacModel) -> Noise:
        size = len(model.actor.output.bias) // 2
        return None if self.noise_correlation is None else jnp.zeros(size)

    def act(
        self,
        model: SacModel,
        memory: Noise,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        policy = self.policy(model.actor, obs)
        if not explore:
            return Decision(policy.best(), memory)
        if memory is None or self.noise_correlation is None:
            noise = jax.random.normal(key, policy.log_std.shape)
        else:
            memory = noise = correlated_noise(key, memory, self.noise_correlation)
        warming_up, (sampled, _) = clock.steps < self.learning_starts, policy.from_noise(noise)
        return Decision(jnp.where(warming_up, uniform_from(noise), sampled), memory)

    def value(self, model: SacModel, memory: Noise, obs: Obs) -> Float[Array, " batch"]:
        return q_values(model.critics, obs, self.policy(model.actor, obs).best()).min(0)

    def phases(self) -> tuple[Phase, ...]:
        return (self.replay_phase(self.update),)

    def update(self, state: SacState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = n_step(window, self.gamma)
        actor, critics, log_temperature = state.model
        rate = self.learning_rate(clock)
        tuned = isinstance(self.ent_coef, str)
        temperature = jnp.exp(log_temperature) if tuned else jnp.asarray(self.ent_coef)
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape))

        # Equations 3 and 5: the critics regress on the soft Bellman target.
        next_action, next_log_prob = self.policy(actor, batch.next_obs).from_noise(next_noise)
        next_q = q_values(state.target_critics, batch.next_obs, next_action).min(0)
        y = batch.reward + batch.discount * (next_q - temperature * next_log_prob)

        def critic_loss(critics: Critics) -> tuple[Array, Array]:
            errors = q_values(critics, batch.obs, batch.action) - y
            return (batch.weight * 0.5 * errors**2).sum(0).mean(), jnp.abs(errors).mean(0)

        (q_loss, priorities), grads = jax.value_and_grad(critic_loss, has_aux=True)(critics)
        critics, critic_optimizer = state.critic_optimizer.step(critics, grads, rate)

        # Equation 9: the actor trades value against entropy.
        def actor_loss(actor: Network) -> tuple[Array, Array]:
            action, log_prob = self.policy(actor, batch.obs).from_noise(noise)
            q = q_values(critics, batch.obs, action).min(0)
            return (temperature * log_prob - q).mean(), -log_prob.mean()

        (policy_loss, entropy), grads = jax.value_and_grad(actor_loss, has_aux=True)(actor)
        actor, actor_optimizer = state.actor_optimizer.step(actor, grads, rate)

        # Equation 18, in the logarithm: the temperature falls while the entropy is above target.
        temperature_optimizer = state.temperature_optimizer
        if tuned:
            wanted = self.target_entropy
            surplus = entropy - (-batch.action.shape[-1] if isinstance(wanted, str) else wanted)
            log_temperature, temperature_optimizer = temperature_optimizer.step(
                log_temperature, surplus, rate
            )

        state = SacState(
            SacModel(actor, critics, log_temperature),
            optax.incremental_update(critics, state.target_critics, self.tau),
            actor_optimizer,
            critic_optimizer,
            temperature_optimizer,
        )
        metrics = {
            "loss/q": q_loss,
            "loss/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/temperature": temperature,
        }
        return Update(state, metrics, priorities)
