"""FQF: Yang et al. 2019, "Fully Parameterized Quantile Function for Distributional RL".

It evaluates IQN's network at fractions that a second layer proposes for each state. The proposals
minimise the Wasserstein distance between the quantile function and its staircase. A target stands
for its interval's width, which the paper's loss leaves out.
"""

from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.networks import new_network
from canter.algos.value.dqn import DQN, PerTransition, QLearningOptions
from canter.algos.value.iqn import COSINES, ImplicitQuantileModel, Levels
from canter.algos.value.qrdqn import QuantileOptions
from canter.core.algorithm import About, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.branches import to_joint
from canter.maths.choices import Values, gather
from canter.maths.losses import quantile_huber
from canter.maths.returns import Transition, n_step
from canter.nets.adam import Adam
from canter.nets.layers import Linear


class Fractions(NamedTuple):
    widths: Levels

    @property
    def inner_edges(self) -> Levels:
        return jnp.cumsum(self.widths, axis=-1)[..., :-1]

    @property
    def midpoints(self) -> Levels:
        return jnp.cumsum(self.widths, axis=-1) - self.widths / 2


class FQFModel(ImplicitQuantileModel):
    proposal: Linear

    def fractions(self, obs: Obs) -> Fractions:
        logits = self.proposal(self.q.features(obs.value))
        return Fractions(jax.lax.stop_gradient(jax.nn.softmax(logits)))


class FQFState(NamedTuple):
    model: FQFModel
    target: FQFModel
    optimizer: Adam
    proposal_optimizer: Adam


def wasserstein_gradient(at_inner_edges: Levels, at_midpoints: Levels) -> Levels:
    """Return ∂W₁/∂τᵢ, from the quantiles at those levels (proposition 1)."""
    return 2 * at_inner_edges - at_midpoints[..., 1:] - at_midpoints[..., :-1]


class FQF(QuantileOptions, DQN):  # type: ignore[misc]
    about: ClassVar = About("fqf", "value", "Yang et al. 2019", DISCRETE)
    model_options: ClassVar = (*QLearningOptions.model_options, "n_quantiles")
    dueling: ClassVar = False  # type: ignore[misc]

    n_quantiles: Size = 8
    """Intervals that the fraction proposal cuts the levels into."""
    double_q: bool = False
    fraction_learning_rate: ScheduledAmount = constant(1e-5)
    """Adam's learning rate for the fraction proposal."""
    fraction_ent_coef: NonNegative = 0.001
    """Weight of the entropy of the widths, which keeps an interval from vanishing."""

    def td_loss(
        self, model: FQFModel, target: FQFModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        levels, later = model.fractions(batch.obs).midpoints, target.fractions(batch.next_obs)
        next_action = self.greedy_choice(model if self.double_q else target, batch.next_obs)
        next_z = gather(target.quantiles(batch.next_obs, later.midpoints), next_action[:, None])
        y = batch.reward[:, None] + batch.discount[:, None] * next_z
        action = to_joint(model.branches, batch.action)
        z = gather(model.quantiles(batch.obs, levels), action[:, None])
        loss = quantile_huber(z, y, self.huber_delta, levels, later.widths)
        return loss, jnp.abs((later.widths * y).sum(-1) - z.mean(-1))

    def update(self, state: FQFState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The proposal and the quantiles each take a step from the same weights (algorithm 1)."""
        model, batch = state.model, n_step(window, self.gamma)
        fractions, action = model.fractions(batch.obs), to_joint(model.branches, batch.action)
        levels = jnp.hstack([fractions.midpoints, fractions.inner_edges])
        z = gather(model.quantiles(batch.obs, levels), action[:, None])
        gradient = wasserstein_gradient(z[:, self.n_quantiles :], z[:, : self.n_quantiles])

        def proposal_loss(proposal: Linear) -> Array:
            log_widths = jax.nn.log_softmax(proposal(model.q.features(batch.obs.value)))
            widths = jnp.exp(log_widths)
            distance = (gradient * Fractions(widths).inner_edges).sum(-1)
            return (distance + self.fraction_ent_coef * (widths * log_widths).sum(-1)).mean()

        grads, rate = jax.grad(proposal_loss)(model.proposal), self.fraction_learning_rate(clock)
        proposal, optimizer = state.proposal_optimizer.step(model.proposal, grads, rate)
        state, metrics, priorities = super().update(state, window, key, clock)
        model = replace(state.model, proposal=proposal)
        return Update(
            state._replace(model=model, proposal_optimizer=optimizer), metrics, priorities
        )

    def build(self, spec: Spec, key: PRNGKeyArray) -> FQFModel:
        keys = jax.random.split(key, 3)
        q = new_network(self, spec.observation_space, spec.n_joint, keys[0])
        proposal = Linear(q.width, self.n_quantiles, keys[1], gain=0.0)  # even at first
        return FQFModel(q, spec.branches, Linear(COSINES, q.width, keys[2]), proposal)

    def init(self, model: FQFModel) -> FQFState:
        return FQFState(model, model, Adam.of(model), Adam.of(model.proposal))

    def q_values(self, model: FQFModel, obs: Obs) -> Values:
        fractions = model.fractions(obs)
        return model.mean_quantile(obs, fractions.midpoints, fractions.widths)
