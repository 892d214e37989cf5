"""FQF: Yang et al. 2019, "Fully Parameterized Quantile Function for Distributional RL".

IQN's network, at levels that a second layer proposes for each state. The proposals descend the
Wasserstein distance between the quantile function and its staircase. A target stands for its
interval's width, which the paper's loss leaves out.
"""

from typing import ClassVar, NamedTuple, final

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.value.iqn import COSINES, Levels, embedded, quantiles_at
from canter.algos.value.learner import OnlineQ, QLearner, QModel, QState
from canter.core.agent import About, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Size
from canter.core.schedule import Clock, ScheduledAmount, constant
from canter.core.spec import DISCRETE, Spec
from canter.core.units import Normalized, PositiveReward
from canter.maths.branches import to_joint
from canter.maths.choices import chosen
from canter.maths.losses import quantile_huber
from canter.maths.returns import Transition, n_step
from canter.nets.adam import Adam
from canter.nets.layers import Linear


class Heads(NamedTuple):
    embedding: Linear
    proposal: Linear


class Fractions(NamedTuple):
    widths: Levels

    @classmethod
    def proposed(cls, model: QModel, obs: Obs) -> "Fractions":
        logits = model.auxiliary.proposal(model.q.features(obs.value))
        return cls(jax.lax.stop_gradient(jax.nn.softmax(logits)))

    @property
    def inner_edges(self) -> Levels:
        return jnp.cumsum(self.widths, axis=-1)[..., :-1]

    @property
    def middles(self) -> Levels:
        return jnp.cumsum(self.widths, axis=-1) - self.widths / 2


def wasserstein_slopes(at_inner_edges: Levels, at_middles: Levels) -> Levels:
    """∂W₁/∂τᵢ, from the quantiles (proposition 1)."""
    return 2 * at_inner_edges - at_middles[..., 1:] - at_middles[..., :-1]


def _quantiles(model: QModel, obs: Obs, levels: Levels, action: Array) -> Levels:
    return chosen(quantiles_at(levels, model.q, model.auxiliary.embedding, obs), action[:, None])


@final
class FQF(OnlineQ, QLearner):
    about: ClassVar = About("fqf", "value", "Yang et al. 2019", DISCRETE)
    model_options: ClassVar = (*QLearner.model_options, "n_quantiles")

    n_quantiles: Size = 8
    """Intervals that the proposal cuts the levels into."""
    double_q: bool = False
    """Choose the next action with the online network, and value it with the target network."""
    huber_delta: PositiveReward = Normalized(0.2)
    """The paper's κ. Where returns spread less than this, the quantiles turn into expectiles."""
    fraction_learning_rate: ScheduledAmount = constant(1e-5)
    """Adam's step size for the proposal."""
    fraction_ent_coef: NonNegative = 0.001
    """Weight of the entropy of the widths, which keeps an interval from vanishing."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> QModel:
        keys = jax.random.split(key, 3)
        network = self.networks(spec)(spec.n_joint, keys[0])
        proposal = Linear(network.width, self.n_quantiles, keys[1], gain=0.0)  # even at first
        heads = Heads(Linear(COSINES, network.width, keys[2]), proposal)
        return QModel(network, spec.branches, heads)

    def init(self, model: QModel) -> QState:
        return super().init(model)._replace(auxiliary=Adam.of(model.auxiliary.proposal))

    def q_values(self, model: QModel, obs: Obs) -> Float[Array, "batch actions"]:
        """Σ width · quantile. The output layer is linear, so the sum can be taken before it."""
        fractions = Fractions.proposed(model, obs)
        embeddings = embedded(model.auxiliary.embedding, fractions.middles)
        mean_embedding = (fractions.widths[..., None] * embeddings).sum(-2)
        return model.q.output(model.q.features(obs.value) * mean_embedding)

    def losses(
        self, model: QModel, target: QModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        levels = Fractions.proposed(model, batch.obs).middles
        later = Fractions.proposed(target, batch.next_obs)
        best = self.best(model if self.double_q else target, batch.next_obs)
        following = _quantiles(target, batch.next_obs, later.middles, best)
        y = batch.reward[:, None] + batch.discount[:, None] * following
        z = _quantiles(model, batch.obs, levels, to_joint(model.branches, batch.action))
        loss = quantile_huber(z, y, self.huber_delta, levels, later.widths)
        return loss, jnp.abs((later.widths * y).sum(-1) - z.mean(-1))

    def learn(self, state: QState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        model, batch = state.model, n_step(window, self.gamma)
        now, action = Fractions.proposed(model, batch.obs), to_joint(model.branches, batch.action)
        z = _quantiles(model, batch.obs, jnp.hstack([now.middles, now.inner_edges]), action)
        slopes = wasserstein_slopes(z[:, self.n_quantiles :], z[:, : self.n_quantiles])

        def loss(proposal: Linear) -> Array:
            log_widths = jax.nn.log_softmax(proposal(model.q.features(batch.obs.value)))
            widths = jnp.exp(log_widths)
            distance = (slopes * Fractions(widths).inner_edges).sum(-1)
            return (distance + self.fraction_ent_coef * (widths * log_widths).sum(-1)).mean()

        before, rate = model.auxiliary.proposal, self.fraction_learning_rate(clock)
        proposal, optimizer = state.auxiliary.step(before, jax.grad(loss)(before), rate)
        update = super().learn(state, window, key, clock)
        model = eqx.tree_at(lambda model: model.auxiliary.proposal, update.state.model, proposal)
        return update._replace(state=update.state._replace(model=model, auxiliary=optimizer))
