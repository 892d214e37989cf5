"""HyAR: Li et al. 2022, "HyAR: Addressing Discrete-Continuous Action Reinforcement Learning via
Hybrid Action Representation". TD3 acts in the latent space of an auto-encoder of actions, which
also predicts how the observation will change.

This is the paper's continuous half: it has no table of embeddings for discrete choices. The latent
range is a running average over minibatches. A stale latent is renewed in the batch alone, by the
posterior's mean. The weights in the auto-encoder's loss are DI-engine's.
"""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.algos.actor_critic.base import NoMemoryOptions
from canter.algos.actor_critic.critics import Critics
from canter.algos.actor_critic.networks import Noise
from canter.algos.actor_critic.td3 import TD3
from canter.algos.common.joint import ActionLayout
from canter.algos.common.networks import new_network
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Algorithm, Decision, Phase, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Count, NonNegative, Positive, Share, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.distributions import Gaussian, clip_log_std
from canter.nets.network import Network
from canter.nets.vae import Latent

PRETRAINING_PER_ITERATION = 1000  # so that a run can be stopped and saved meanwhile
SMOOTHING = 0.01  # of the running statistics
NARROWEST = 1e-3  # range of a latent


class Statistics(NamedTuple):
    low: Float[Array, " latent"]
    high: Float[Array, " latent"]
    error: Float[Array, ""]  # in predicting the change
    batches: Float[Array, ""]


class LatentModel(NamedTuple):
    latent_actor: Network
    critics: Critics
    encoder: Network
    decoder: Network  # gives the action, and then the change
    statistics: Statistics
    layout: ActionLayout  # of the latent
    cost_critics: Critics = ()

    def point(self, obs: Obs) -> Array:
        """TD3's unit box stands for the range of the latents."""
        return jnp.tanh(self.latent_actor(obs.value))

    def posterior(self, steps: Step) -> Gaussian:
        mean, log_std = jnp.split(self.encoder(steps.obs.value, steps.action), 2, axis=-1)
        return Gaussian(mean, clip_log_std(log_std))

    def decode(self, obs: Obs, latent: Latent) -> tuple[Array, Array]:
        outputs, size = self.decoder(obs.value, latent), self.encoder.action_inputs
        return jnp.tanh(outputs[..., :size]), outputs[..., size:]

    def errors(self, steps: Step, latent: Latent) -> tuple[Array, Array]:
        """Return each step's mean squared errors in its action and in the observation's change."""
        action, change = self.decode(steps.obs, latent)
        before, after = (self.decoder.encoder(obs.value) for obs in (steps.obs, steps.next_obs))
        missed = change - jax.lax.stop_gradient(after - before)
        return ((action - steps.action) ** 2).mean(-1), (missed**2).mean(-1)


class StoredLatent(NamedTuple):
    """This is stored with each step."""

    latent: Latent
    decoded: Bool[Array, "*batch"]  # false for a random action


class TD3VAE(NoMemoryOptions, TD3):
    about: ClassVar = About("td3_vae", "control", "Li et al. 2022", ("continuous",))
    model_options: ClassVar = (*TD3.model_options, "latent_size")
    parts_with_targets: ClassVar = ("latent_actor", "critics")
    actor_part: ClassVar = "latent_actor"
    # A new decoder gives almost one action, and from those it would learn to ignore its latent.
    random_warm_up: ClassVar = True  # type: ignore[misc]
    # Its decoder, which acts, also learns to predict the whole observation.
    critic_only: ClassVar = ()  # type: ignore[misc]

    latent_size: Size | None = None
    """Dimensions in which TD3 acts. None is as many as the action has."""
    pretrain_steps: Count = 1000
    """Gradient steps of the auto-encoder when learning starts."""
    encoder_interval: Size = 4
    """Environment steps for each of the auto-encoder's later gradient steps."""
    kl_weight: NonNegative = 0.01
    """Weight of the auto-encoder's KL term, beside 1 for the squared error of the action."""
    prediction_weight: NonNegative = 0.01
    """Weight of the auto-encoder's squared error in the change of the observation."""
    latent_share: Share = 0.96
    """The paper's c: TD3 is held to the range of this central share of the stored actions."""
    stale_factor: Positive = 4.0
    """A stored latent is encoded anew if it predicts this many times worse than is usual."""

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"pretrain_steps": 0}

    def build(self, spec: Spec, key: PRNGKeyArray) -> LatentModel:
        network, size = (
            partial(new_network, self, spec.observation_space),
            self.latent_size or spec.action_size,
        )
        actor_key, encoder_key, decoder_key, *critic_keys = jax.random.split(key, 5)
        encoder = network(2 * size, encoder_key, spec.action_size)
        return LatentModel(
            latent_actor=network(size, actor_key),
            critics=self.networks.critics(spec, critic_keys, action_inputs=size),
            encoder=encoder,
            decoder=network(spec.action_size + encoder.encoder.size, decoder_key, size),
            statistics=Statistics(-jnp.ones(size), jnp.ones(size), *jnp.zeros(2)),
            layout=ActionLayout((), size),
        )

    def act(
        self, model: Any, memory: Noise, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        unit, memory, _ = super().act(model, memory, obs, key, clock, explore=explore)
        low, high, *_ = model.statistics
        latent = low + (high - low) * (unit + 1) / 2
        action, random = model.decode(obs, latent)[0], explore and self.is_warming_up(clock)
        anywhere = jax.random.uniform(jax.random.fold_in(key, 1), action.shape, minval=-1)
        kept = StoredLatent(latent, jnp.full(obs.rows, ~jnp.asarray(random)))
        return Decision(jnp.where(random, anywhere, action), memory, kept)

    def phases(self) -> tuple[Phase, ...]:
        uniform = replace(self.replay_request(1), priorities=None)
        phase = Phase("encode", self.update_vae, uniform, after=self.learning_starts)
        first = replace(phase, name="pretrain", repeats=PRETRAINING_PER_ITERATION)
        each = max(self.steps_per_iteration // self.encoder_interval, 1)
        later = replace(phase, every=self.encoder_interval, repeats=each, gradient_steps=0)
        return replace(first, until_updates=self.pretrain_steps), later, *super().phases()

    def update_vae(
        self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """This is equation 6, with the statistics of section 4.2."""
        steps = jax.tree.map(lambda x: x[0], window.steps)

        def loss(model: LatentModel) -> tuple[Array, Any]:
            posterior = model.posterior(steps)
            latents = posterior.sample(key)
            rebuilt, predicted = map(jnp.mean, model.errors(steps, latents))
            kl = posterior.kl(Gaussian(jnp.zeros(()), jnp.zeros(()))).mean() / model.layout.size
            total = rebuilt + self.kl_weight * kl + self.prediction_weight * predicted
            return total, (latents, predicted)

        state, total, (latents, error) = self.optimizer.step(
            state, loss, clock, "encoder", "decoder"
        )
        tail = (1 - self.latent_share) / 2
        low, high = jnp.quantile(latents, jnp.stack([tail, 1 - tail]), axis=0)
        before = state.model.statistics
        found = Statistics(low, jnp.maximum(high, low + NARROWEST), error, before.batches + 1)
        rate = jnp.maximum(SMOOTHING, 1 / found.batches)
        statistics = optax.incremental_update(found, before, rate)._replace(batches=found.batches)
        return Update(state.with_parts(statistics=statistics), {"loss/vae": total})

    def current_latents(self, model: LatentModel, steps: Step) -> tuple[Latent, Array]:
        """Return the latent that now stands for each stored action, and whether it is new."""
        stored, decoded = steps.extras
        usual = self.stale_factor * model.statistics.error
        stale = ~decoded | (model.errors(steps, stored)[1] > usual)
        return jnp.where(stale[..., None], model.posterior(steps).mean, stored), stale

    def learn(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        low, high, *_ = state.model.statistics
        first = jax.tree.map(lambda x: x[:1], window.steps)  # a return needs no later action
        latent, stale = self.current_latents(state.model, first)
        steps = window.steps._replace(action=2 * (latent - low) / (high - low) - 1)
        update = super().learn(state, window._replace(steps=steps), key, clock)
        return update._replace(metrics=update.metrics | {"latent/renewed": stale.mean()})
