"""BDQ: Tavakoli, Pardo and Kormushev 2018, "Action Branching Architectures for Deep RL".

There is one state value, and advantages for each part of the action, so that the outputs grow with
the sum of the choices and not their product. Each dimension of a continuous action is cut into
bins. Every branch explores by its own coin.
"""

from typing import Annotated, Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import Field

from canter.algos.common.networks import new_network
from canter.algos.value.dqn import DQN, PerTransition, QLearningOptions
from canter.core.algorithm import About, Decision
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import DISCRETE, Spec
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.choices import (
    Choice,
    Draws,
    explore_epsilon_greedy,
    gather,
    greedy,
    initial_draws,
)
from canter.maths.losses import huber
from canter.maths.returns import Transition
from canter.nets.network import Network


class BranchingModel(eqx.Module):
    q: Network
    branches: Branches = eqx.field(static=True)
    is_binned: bool = eqx.field(static=True)


class BDQ(DQN):
    about: ClassVar = About(
        "bdq", "value", "Tavakoli, Pardo and Kormushev 2018", (*DISCRETE, "continuous")
    )
    model_options: ClassVar = (*QLearningOptions.model_options, "n_bins")
    double_q: ClassVar = True  # type: ignore[misc]
    dueling: ClassVar = True  # type: ignore[misc]

    n_bins: Annotated[Size, Field(ge=2)] = 11
    """Evenly spaced values of each continuous dimension, with both ends."""

    def td_loss(
        self, model: BranchingModel, target: BranchingModel, batch: Transition, key: PRNGKeyArray
    ) -> tuple[PerTransition, PerTransition]:
        """All branches share one target (equation 6). The loss is equation 7, the priority 8."""
        next_choice = self.greedy_choice(model, batch.next_obs)
        next_q = gather(self.q_values(target, batch.next_obs), next_choice)
        y = batch.reward + batch.discount * next_q.mean(-1)
        choice = batch.action
        if model.is_binned:
            choice = jnp.round((choice + 1) / 2 * (self.n_bins - 1)).astype(jnp.int32)
        td_errors = y[:, None] - gather(self.q_values(model, batch.obs), choice)
        return huber(td_errors, self.huber_delta).mean(-1), jnp.abs(td_errors).sum(-1)

    def build(self, spec: Spec, key: PRNGKeyArray) -> BranchingModel:
        branches = spec.branches or (self.n_bins,) * spec.action_size
        network = new_network(self, spec.observation_space, 1 + len(branches) * max(branches), key)
        return BranchingModel(network, branches, is_binned=not spec.branches)

    def q_values(self, model: BranchingModel, obs: Obs) -> Float[Array, "batch branch widest"]:
        """This is equation 1. The trunk's gradient is the mean of what its heads send."""
        sizes = np.array(model.branches)[:, None]
        features = optax.scale_gradient(model.q.features(obs.value), 1 / (len(sizes) + 1))
        outputs = model.q.output(jnp.asarray(features))
        advantages = outputs[:, 1:].reshape(len(outputs), len(sizes), -1)
        mean = advantages.mean(-1, keepdims=True, where=np.arange(sizes.max()) < sizes)
        return outputs[:, :1, None] + advantages - mean

    def greedy_choice(self, model: BranchingModel, obs: Obs) -> Choice:
        return greedy(self.q_values(model, obs), legal_by_branch(model.branches, obs.mask))

    def begin(self, model: BranchingModel) -> Draws | None:
        return initial_draws(self.noise_correlation, len(model.branches), max(model.branches))

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        q, legal = self.q_values(model, obs), legal_by_branch(model.branches, obs.mask)
        choice = greedy(q, legal)
        if explore:
            epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilon(clock))
            choice, memory = explore_epsilon_greedy(
                key, q, epsilon, legal, memory, self.noise_correlation
            )
        return Decision(2 * choice / (self.n_bins - 1) - 1 if model.is_binned else choice, memory)

    def value(self, model: BranchingModel, memory: Any, obs: Obs) -> PerTransition:
        return super().value(model, memory, obs).mean(-1)

    def check(self, spec: Spec) -> None:
        """Any number of combinations will do."""
