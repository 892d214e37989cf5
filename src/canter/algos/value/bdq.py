"""BDQ: Tavakoli, Pardo and Kormushev 2018, "Action Branching Architectures for Deep RL".

One state value, and advantages for each part of the action, so that the outputs grow with the sum
of the choices and not their product. Each dimension of a continuous action is cut into bins. Every
branch explores by its own coin.
"""

from typing import Annotated, ClassVar, final

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from canter.algos.value.learner import OnlineQ, QLearner
from canter.core.agent import About
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.spec import DISCRETE, Spec
from canter.core.units import PositiveReward
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.choices import Choice, Draws, Legal, chosen
from canter.maths.losses import huber
from canter.maths.returns import Transition
from canter.nets.network import Network


class Branching(eqx.Module):
    q: Network
    branches: Branches = eqx.field(static=True)
    binned: bool = eqx.field(static=True)


@final
class BDQ(OnlineQ, QLearner):
    about: ClassVar = About(
        "bdq", "value", "Tavakoli, Pardo and Kormushev 2018", (*DISCRETE, "continuous")
    )
    model_options: ClassVar = (*QLearner.model_options, "n_bins")

    n_bins: Annotated[Size, Field(ge=2)] = 11
    """Evenly spaced values of each continuous dimension, with both ends."""
    huber_delta: PositiveReward | None = None
    """The error beyond which the loss is linear, or None for the squared error."""

    def check(self, spec: Spec) -> None:
        """Any number of combinations will do."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> Branching:
        branches = spec.branches or (self.n_bins,) * spec.action_size
        network = self.networks(spec)(1 + len(branches) * max(branches), key)
        return Branching(network, branches, binned=not spec.branches)

    def blank_draws(self, model: Branching) -> Draws | None:
        shape = len(model.branches), 1 + max(model.branches)
        return None if self.correlation is None else jnp.zeros(shape)

    def legal(self, model: Branching, obs: Obs) -> Legal:
        return legal_by_branch(model.branches, obs.mask)

    def action_of(self, model: Branching, choice: Choice) -> Array:
        return 2 * choice / (self.n_bins - 1) - 1 if model.binned else choice

    def _choice_of(self, model: Branching, action: Array) -> Int[Array, "batch branch"]:
        if not model.binned:
            return action
        return jnp.round((action + 1) / 2 * (self.n_bins - 1)).astype(jnp.int32)

    def q_values(self, model: Branching, obs: Obs) -> Float[Array, "batch branch widest"]:
        """Equation 1. The trunk's gradient is the mean of what its heads send."""
        sizes = np.array(model.branches)[:, None]
        features = optax.scale_gradient(model.q.features(obs.value), 1 / (len(sizes) + 1))
        outputs = model.q.output(jnp.asarray(features))
        advantages = outputs[:, 1:].reshape(len(outputs), len(sizes), -1)
        mean = advantages.mean(-1, keepdims=True, where=np.arange(sizes.max()) < sizes)
        return outputs[:, :1, None] + advantages - mean

    def value(self, model: Branching, memory: Draws | None, obs: Obs) -> Float[Array, " batch"]:
        return super().value(model, memory, obs).mean(-1)

    def losses(
        self, model: Branching, target: Branching, batch: Transition, key: PRNGKeyArray
    ) -> tuple[Float[Array, " batch"], Float[Array, " batch"]]:
        """One target for all branches (equation 6), the loss of equation 7, the priority of 8."""
        following = chosen(self.q_values(target, batch.next_obs), self.best(model, batch.next_obs))
        y = batch.reward + batch.discount * following.mean(-1)
        q = chosen(self.q_values(model, batch.obs), self._choice_of(model, batch.action))
        errors = y[:, None] - q
        return huber(errors, self.huber_delta).mean(-1), jnp.abs(errors).sum(-1)
