"""BCQ: Fujimoto, Meger and Precup 2019, "Off-Policy Deep Reinforcement Learning without
Exploration". A VAE proposes actions like the data's, a network shifts each a little, and the critic
picks among them.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.learner import ControlLearner, Critics, PerAction, q_values
from canter.algos.offline.source import Offline
from canter.algos.training import Training
from canter.core.agent import About, Decision, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.choices import best_sample
from canter.maths.returns import n_step
from canter.nets.network import Network
from canter.nets.vae import ActionVae, Latent


class BcqModel(NamedTuple):
    vae: ActionVae
    perturbation: Network
    critics: Critics
    cost_critics: Critics
    cost_weight: Float[Array, ""] | None = None  # a multiplier, which acting needs too


class BatchConstrained(Offline, ControlLearner):
    with_targets: ClassVar = ("perturbation", *ControlLearner.with_targets)

    batch_size: Size = 100
    kl_weight: NonNegative = 0.5
    """Weight of the VAE's KL term. A lower one lets the proposals spread as the data does."""
    latent_clip: NonNegative = 0.5
    """Proposals come from latents of at most this size."""
    max_perturbation: NonNegative = 0.05
    """The paper's Φ: the furthest that a proposal is shifted, in the unit box."""
    min_q_weight: Share = 0.75
    """The paper's λ: the share of the smaller critic in the target."""
    n_candidates: Size = 100
    """Proposals to choose from when acting."""

    @abstractmethod
    def target_latents(self, model: BcqModel, rows: int, key: PRNGKeyArray) -> Latent:
        """Of the proposals at the next state, of which the best gives the target."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> BcqModel:
        network, size = self.networks(spec), spec.action_size
        vae_key, shift_key, *critic_keys = jax.random.split(key, 4)
        return BcqModel(
            ActionVae.of(network, size, vae_key),
            network(size, shift_key, size),
            self.new_critics(spec, critic_keys),
            self.new_cost_critics(spec, key),
        )

    def propose(self, model: BcqModel, obs: Obs, latent: Latent) -> Array:
        action = model.vae.decode(obs.value, jnp.clip(latent, -self.latent_clip, self.latent_clip))
        shift = self.max_perturbation * jnp.tanh(model.perturbation(obs.value, action))
        return jnp.clip(action + shift, -1, 1)

    def objective(self, model: BcqModel, obs: Obs, action: Array, q: PerAction) -> PerAction:
        """What proposals are shifted and chosen for, given their value `q`."""
        return q

    def acting_latents(self, model: BcqModel, rows: int) -> Latent:
        """Always the same, so that the best action depends on the observation alone."""
        return jnp.repeat(model.vae.prior(jax.random.key(0), self.n_candidates, 1), rows, axis=1)

    def best_action(self, model: BcqModel, obs: Obs) -> Array:
        """Equation 11."""
        actions = self.propose(model, obs, self.acting_latents(model, obs.rows))
        q = q_values(model.critics[:1], obs, actions)[0]
        return best_sample(actions, self.objective(model, obs, actions, q))

    def act(
        self,
        model: BcqModel,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if explore:
            return Decision(self.propose(model, obs, model.vae.prior(key, obs.rows)))
        return Decision(self.best_action(model, obs))

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = n_step(window, self.gamma)
        vae_key, next_key, own_key = jax.random.split(key, 3)

        def vae_loss(model: BcqModel) -> tuple[Array, None]:
            reconstruction, kl = model.vae.losses(batch.obs.value, batch.action, vae_key)
            return reconstruction + self.kl_weight * kl, None

        state, generator_loss, _ = self.descend(state, vae_loss, clock, "vae")

        # Equation 13: the best proposal, by a mix of the smaller and the larger critic.
        target, rows = state.target, len(batch.action)
        actions = self.propose(target, batch.next_obs, self.target_latents(target, rows, next_key))
        both = q_values(target.critics, batch.next_obs, actions)
        q = self.min_q_weight * both.min(0) + (1 - self.min_q_weight) * both.max(0)
        merit = self.objective(target, batch.next_obs, actions, q)
        next_value, next_action = best_sample(q, merit), best_sample(actions, merit)
        state, metrics, priorities = self.fit_critics(state, batch, next_value, next_action, clock)

        # Equation 12: the shift climbs the first critic.
        def shift_loss(model: BcqModel) -> tuple[Array, None]:
            action = self.propose(model, batch.obs, model.vae.prior(own_key, rows))
            q = q_values(model.critics[:1], batch.obs, action)[0]
            return -self.objective(model, batch.obs, action, q).mean(), None

        state, policy_loss, _ = self.descend(state, shift_loss, clock, "perturbation")
        metrics |= {"loss/vae": generator_loss, "loss/policy": policy_loss}
        return Update(state.follow(self.tau), metrics, priorities)


@final
class BCQ(BatchConstrained):
    about: ClassVar = About(
        "bcq", "offline", "Fujimoto et al. 2019", ("continuous",), needs=("data",)
    )
    acting_options: ClassVar = ("n_candidates",)

    n_action_samples: Size = 10
    """Proposals at the next state, of which the best gives the target."""

    def target_latents(self, model: BcqModel, rows: int, key: PRNGKeyArray) -> Latent:
        return model.vae.prior(key, self.n_action_samples, rows)
