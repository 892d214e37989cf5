"""COptiDICE: Lee et al. 2022, "COptiDICE: Offline Constrained Reinforcement Learning via Stationary
Distribution Correction Estimation".

It learns w(s, a): how much more often than the data the best policy within the limit takes each
step. The policy clones the data with those weights. It has no critic.
"""

from functools import partial
from typing import Annotated, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.common.constraints import Multiplier, MultiplierOptions, cost_target, dual_ascent
from canter.algos.common.networks import new_network
from canter.algos.common.train_state import TrainState
from canter.algos.offline.weighted import WeightedCloning
from canter.core.algorithm import About, Logged, Phase, Update
from canter.core.experience import Survey
from canter.core.options import NonNegative, Positive, Share
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import Spec
from canter.maths.episode_costs import excess
from canter.maths.losses import soft_chi_conjugate, soft_chi_ratio
from canter.maths.returns import n_step
from canter.nets.network import Network


class DiceModel(NamedTuple):
    actor: Network
    log_std: Float[Array, " action_size"]
    nu: Network  # the multiplier of each state's flow constraint
    chi: Network  # the same, in the upper bound on the cost
    log_tau: Float[Array, ""]


class COptiDICE(MultiplierOptions, WeightedCloning):
    about: ClassVar = About(
        "coptidice", "safe", "Lee et al. 2022", ("continuous",), needs=("data", "cost")
    )
    model_options: ClassVar = ("norm_obs", "net_arch", "activation_fn")

    gamma: Annotated[Share, Field(lt=1)] = 0.99
    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate, for every network."""
    multiplier_rate: ScheduledAmount = constant(1e-3)
    divergence_weight: Positive = 0.01
    """The paper's α, in normalised reward: the price of visiting other steps than the data does."""
    cost_uncertainty: NonNegative = 0.01
    """The paper's ε: the limit must hold for all data within this KL of that given."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> DiceModel:
        network, size = partial(new_network, self, spec.observation_space), spec.action_size
        actor_key, nu_key, chi_key = jax.random.split(key, 3)
        potentials = network(1, nu_key), network(1, chi_key)
        return DiceModel(network(size, actor_key), jnp.zeros(size), *potentials, jnp.zeros(()))

    def init(self, model: DiceModel) -> TrainState:
        return TrainState.of(model, multiplier=Multiplier(jnp.float32(self.multiplier_init)))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size, starts=True)),)

    def update(self, state: TrainState, survey: Survey, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, rate = n_step(survey.window, self.gamma), self.learning_rate(clock)
        multiplier, alpha = state.multiplier.value, self.divergence_weight

        def flows(potential: Network) -> tuple[Array, Array]:
            """Return (1 − γ) φ(s₀), and γ φ(s′) − φ(s)."""
            start, here, following = (
                potential(obs.value)[..., 0] for obs in (survey.starts, batch.obs, batch.next_obs)
            )
            return (1 - self.gamma) * start, batch.discount * following - here

        # The maximum of w·e − α f(w) over w is α f*(e / α), which nu then minimises.
        def nu_loss(model: DiceModel) -> tuple[Array, Array]:
            start, change = flows(model.nu)
            e = batch.reward - multiplier * batch.cost + change
            return (start + alpha * soft_chi_conjugate(e / alpha)).mean(), soft_chi_ratio(e / alpha)

        state, dual, w = state.gradient_step(nu_loss, rate, "nu")

        # Section 3.2: the most that the cost can be, if the data is wrong by a KL of ε.
        def bound_loss(model: DiceModel) -> tuple[Array, Array]:
            start, change = flows(model.chi)
            tau = jnp.exp(model.log_tau)
            scores = (start + w * (batch.cost + change)) / tau
            bound = tau * (jax.nn.logsumexp(scores) - jnp.log(len(w)) + self.cost_uncertainty)
            return bound, jax.nn.softmax(scores) @ (w * batch.cost)

        state, bound, step_cost = state.gradient_step(bound_loss, rate, "chi", "log_tau")
        cost = step_cost / ((1 - self.gamma) * survey.value_per_cost)
        # Measured against the target alone where it can be, as one batch's cost is noisy.
        level = jnp.where(cost_target(self) > 0, 0, cost)
        multiplier = dual_ascent(self, multiplier, excess(cost, cost_target(self), level), clock)

        state, cloned = self.update_actor(
            state._replace(multiplier=Multiplier(multiplier)), batch, w, rate
        )
        metrics = {"loss/nu": dual, "loss/chi": bound, "critic/episode_cost": cost}
        return Update(state, cloned | metrics | {"multiplier": multiplier})
