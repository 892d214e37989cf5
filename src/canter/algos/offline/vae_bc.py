"""Cloning with a conditional VAE, as in Fujimoto, Meger and Precup 2019 (their baseline VAE-BC).

Exploring decodes a draw from the prior. The best action is the most typical of some fixed draws,
since the middle of the prior can decode to the gap between two modes.
"""

from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.networks import new_network
from canter.algos.common.offline import Offline
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.choices import best_sample
from canter.nets.vae import ActionVae

DRAWS = 64
NEARNESS = 0.2  # the distance within which two actions count as alike, for each dimension


class VaeModel(NamedTuple):
    vae: ActionVae


class VAEBC(Offline):
    about: ClassVar = About(
        "vae_bc", "offline", "Fujimoto et al. 2019", ("continuous",), needs=("data",)
    )
    model_options: ClassVar = ("norm_obs", "net_arch", "activation_fn")

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate."""
    kl_weight: NonNegative = 0.1
    """Weight of the KL term. Spread in the data with a variance below a quarter of it is lost."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> VaeModel:
        return VaeModel(
            ActionVae.of(partial(new_network, self, spec.observation_space), spec.action_size, key)
        )

    def init(self, model: VaeModel) -> TrainState:
        return TrainState.of(model)

    def act(
        self,
        model: VaeModel,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if explore:
            return Decision(model.vae.decode(obs.value, model.vae.prior(key, obs.rows)))
        latent = model.vae.prior(jax.random.key(0), DRAWS, 1)
        actions = model.vae.decode(obs.value, jnp.repeat(latent, obs.rows, axis=1))
        distances = ((actions[:, None] - actions[None]) ** 2).mean(-1)
        return Decision(best_sample(actions, jnp.exp(-0.5 * distances / NEARNESS**2).sum(0)))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size)),)

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        def loss(model: VaeModel) -> tuple[Array, dict[str, Array]]:
            error, kl = model.vae.losses(window.steps.obs.value, window.steps.action, key)
            return error + self.kl_weight * kl, {"loss/reconstruction": error, "loss/kl": kl}

        state, _, metrics = state.gradient_step(loss, self.learning_rate(clock), "vae")
        return Update(state, metrics)
