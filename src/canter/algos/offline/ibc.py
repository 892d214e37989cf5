"""Implicit behavioural cloning: Florence et al. 2021, "Implicit Behavioral Cloning".

The policy is the minimum of an energy E(s, a), so it never averages two good actions into a bad
one. Of the paper's samplers, this has the derivative-free one (appendix B.1), which suits up to
about five action dimensions, and Langevin dynamics (B.3) for more.
"""

from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.networks import new_network
from canter.algos.common.offline import Offline
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Obs, Window
from canter.core.options import Size
from canter.core.schedule import Clock, ScheduledAmount, linear
from canter.core.spec import Spec
from canter.maths.choices import best_sample
from canter.maths.energies import Energy, energy_gradient, langevin, resample
from canter.nets.network import Network

STEEPEST = 1.0  # the paper's margin M: Langevin steps need slopes of about this size


class EnergyModel(NamedTuple):
    energy: Network

    def of_actions(self, obs: Obs) -> Energy:
        return lambda action: self.energy(obs.value, action)[..., 0]


class IBC(Offline):
    about: ClassVar = About(
        "ibc", "offline", "Florence et al. 2021", ("continuous",), needs=("data",), plans=True
    )
    acting_options: ClassVar = ("n_candidates",)
    model_options: ClassVar = ("norm_obs", "net_arch", "activation_fn", "sampler")

    batch_size: Size = 128
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate."""
    sampler: Literal["resampling", "langevin"] = "resampling"
    """How low energies are found. "langevin" also moves the counter-examples towards them."""
    langevin_steps: Size = 20
    """Steps in a chain, if the sampler is "langevin"."""
    n_action_samples: Size = 16
    """Counter-examples for each logged action."""
    n_candidates: Size = 256
    """Actions that the search starts from when acting."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> EnergyModel:
        return EnergyModel(new_network(self, spec.observation_space, 1, key, spec.action_size))

    def init(self, model: EnergyModel) -> TrainState:
        return TrainState.of(model)

    def act(
        self,
        model: EnergyModel,
        memory: None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        """Exploring draws from exp(−E). The best action uses fixed draws, the same in each row."""
        energy, size = model.of_actions(obs), model.energy.action_inputs
        start_key, search_key = jax.random.split(key if explore else jax.random.key(0))
        shape = (self.n_candidates, obs.rows if explore else 1, size)
        actions = jax.random.uniform(start_key, shape, minval=-1)
        actions = jnp.broadcast_to(actions, (self.n_candidates, obs.rows, size))
        if explore:
            gumbel = jax.random.gumbel(search_key, shape[:-1])
            return Decision(best_sample(actions, gumbel - energy(actions)))
        if self.sampler == "langevin":
            actions = langevin(energy, actions, search_key, self.langevin_steps, shared_noise=True)
        else:
            actions = resample(energy, actions, search_key)
        return Decision(best_sample(actions, -energy(actions)))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size)),)

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        obs, logged = jax.tree.map(lambda x: x[0], window.steps.obs), window.steps.action
        start_key, chain_key = jax.random.split(key)
        shape = (self.n_action_samples, *logged.shape[1:])
        others = jax.random.uniform(start_key, shape, minval=-1)
        if self.sampler == "langevin":
            others = langevin(state.model.of_actions(obs), others, chain_key, self.langevin_steps)
        actions = jnp.concatenate([logged, others])

        def loss(model: EnergyModel) -> tuple[Array, dict[str, Array]]:
            energy = model.of_actions(obs)
            # InfoNCE: tell the logged action, which stands first, from the counter-examples.
            losses = {"loss/policy": -jax.nn.log_softmax(-energy(actions), axis=0)[0].mean()}
            if self.sampler == "langevin":
                too_steep = jnp.abs(energy_gradient(energy, actions)).max(-1) - STEEPEST
                losses["loss/slope"] = (jax.nn.relu(too_steep) ** 2).mean()
            return jnp.sum(jnp.stack([*losses.values()])), losses

        state, _, metrics = state.gradient_step(loss, self.learning_rate(clock), "energy")
        return Update(state, metrics)
