"""BCQ: Fujimoto, Meger and Precup 2019, "Off-Policy Deep Reinforcement Learning without
Exploration".

A VAE proposes candidate actions like the data's, a network perturbs each a little, and the critic
picks among them.
"""

from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.critics import (
    CRITIC_MODEL_OPTIONS,
    CriticOptions,
    Critics,
    Optimizer,
    PerAction,
    q_values,
    regress_critics,
    update_cost_critics,
)
from canter.algos.actor_critic.networks import Feedforward
from canter.algos.common.constraints import Constraint
from canter.algos.common.networks import new_network
from canter.algos.common.offline import Offline
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share, Size
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.choices import best_sample
from canter.maths.returns import n_step
from canter.nets.network import Network
from canter.nets.vae import ActionVae, Latent


class BCQModel(NamedTuple):
    vae: ActionVae
    perturbation: Network
    critics: Critics
    cost_critics: Critics


class BCQ(Offline, CriticOptions):
    about: ClassVar = About(
        "bcq", "offline", "Fujimoto et al. 2019", ("continuous",), needs=("data",)
    )
    acting_options: ClassVar[tuple[str, ...]] = ("n_candidates",)
    model_options: ClassVar = CRITIC_MODEL_OPTIONS

    batch_size: Size = 100
    kl_weight: NonNegative = 0.5
    """Weight of the VAE's KL term. A lower one lets the candidates spread as the data does."""
    latent_clip: NonNegative = 0.5
    """Candidates come from latents of at most this size."""
    max_perturbation: NonNegative = 0.05
    """The paper's Φ: the largest perturbation of a candidate, in the unit box."""
    min_q_weight: Share = 0.75
    """The paper's λ: the share of the smaller critic in the target."""
    n_candidates: Size = 100
    """Candidate actions to choose from when acting."""
    n_action_samples: Size = 10
    """Candidate actions at the next state, of which the best gives the target."""

    @property
    def constraint(self) -> Constraint:
        return Constraint()

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, optimizer = n_step(window, self.gamma), Optimizer(self)
        vae_key, next_key, own_key = jax.random.split(key, 3)

        def vae_loss(model: BCQModel) -> tuple[Array, None]:
            reconstruction, kl = model.vae.losses(batch.obs.value, batch.action, vae_key)
            return reconstruction + self.kl_weight * kl, None

        state, generator_loss, _ = optimizer.step(state, vae_loss, clock, "vae")

        # Equation 13: the best candidate, by a mix of the smaller and the larger critic.
        target, rows = state.target, len(batch.action)
        actions = self.candidates(
            target, batch.next_obs, self.target_latents(target, rows, next_key)
        )
        both = q_values(target.critics, batch.next_obs, actions)
        q = self.min_q_weight * both.min(0) + (1 - self.min_q_weight) * both.max(0)
        scores = self.objective(target, batch.next_obs, actions, q)
        y, next_action = (
            batch.reward + batch.discount * best_sample(q, scores),
            best_sample(actions, scores),
        )
        state, metrics, td_errors = regress_critics(optimizer, state, batch, y, clock)
        state, cost_metrics = update_cost_critics(optimizer, state, batch, next_action, clock)

        # Equation 12: the perturbation maximises the first critic.
        def perturbation_loss(model: BCQModel) -> tuple[Array, None]:
            action = self.candidates(model, batch.obs, model.vae.prior(own_key, rows))
            q = q_values(model.critics[:1], batch.obs, action)[0]
            return -self.objective(model, batch.obs, action, q).mean(), None

        state, policy_loss, _ = optimizer.step(state, perturbation_loss, clock, "perturbation")
        metrics |= cost_metrics | {"loss/vae": generator_loss, "loss/policy": policy_loss}
        return Update(state.polyak_update(self.tau), metrics, td_errors)

    def candidates(self, model: BCQModel, obs: Obs, latent: Latent) -> Array:
        action = model.vae.decode(obs.value, jnp.clip(latent, -self.latent_clip, self.latent_clip))
        perturbation = self.max_perturbation * jnp.tanh(model.perturbation(obs.value, action))
        return jnp.clip(action + perturbation, -1, 1)

    def objective(self, model: Any, obs: Obs, action: Array, q: PerAction) -> PerAction:
        """Return what candidates are perturbed and chosen for, given their value `q`."""
        return q

    def target_latents(self, model: BCQModel, rows: int, key: PRNGKeyArray) -> Latent:
        return model.vae.prior(key, self.n_action_samples, rows)

    def acting_latents(self, model: BCQModel, rows: int) -> Latent:
        """They are always the same, so that the greedy action depends on the observation alone."""
        return jnp.repeat(model.vae.prior(jax.random.key(0), self.n_candidates, 1), rows, axis=1)

    def greedy_action(self, model: BCQModel, obs: Obs) -> Array:
        """This is equation 11."""
        actions = self.candidates(model, obs, self.acting_latents(model, obs.rows))
        q = q_values(model.critics[:1], obs, actions)[0]
        return best_sample(actions, self.objective(model, obs, actions, q))

    def act(
        self, model: Any, memory: None, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        if explore:
            return Decision(self.candidates(model, obs, model.vae.prior(key, obs.rows)))
        return Decision(self.greedy_action(model, obs))

    def value(self, model: BCQModel, memory: None, obs: Obs) -> Float[Array, " batch"]:
        return q_values(model.critics, obs, self.greedy_action(model, obs)).min(0)

    def phases(self) -> tuple[Phase, ...]:
        learning = Phase("learn", self.update, Logged(self.batch_size, self.return_steps))
        return *self.constraint.phases(), learning

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        network, size = partial(new_network, self, spec.observation_space), spec.action_size
        vae_key, perturbation_key, *critic_keys = jax.random.split(key, 4)
        return BCQModel(
            ActionVae.of(network, size, vae_key),
            network(size, perturbation_key, size),
            Feedforward(self).critics(spec, critic_keys),
            Feedforward(self).cost_critics(spec, key),
        )

    def init(self, model: Any) -> TrainState:
        with_targets = "perturbation", "critics", "cost_critics"
        return TrainState.of(model, with_targets, self.constraint.initial_multiplier())
