"""Behaviour cloning: Pomerleau 1989, "ALVINN: An Autonomous Land Vehicle in a Neural Network".

It reads no rewards, and has no critic. Its noise matters only when the clone explores.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray
from pydantic import field_validator

from canter.algos.common.networks import new_network
from canter.algos.common.offline import Offline
from canter.core.algorithm import About, Decision, Logged, Phase, Update
from canter.core.experience import Obs
from canter.core.options import Share
from canter.core.schedule import (
    Clock,
    Schedule,
    ScheduledAmount,
    ScheduledShare,
    constant,
    linear,
    without,
)
from canter.core.spec import UNMIXED, Spec
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.choices import epsilon_greedy, new_draws
from canter.maths.distributions import Categorical
from canter.nets.adam import Adam
from canter.nets.network import Network


class OutputHead(eqx.Module):
    """It says how a network's outputs stand for an action, and holds no arrays."""

    branches: Branches = eqx.field(static=True)

    @staticmethod
    def outputs(spec: Spec) -> int:
        return spec.action_size or len(spec.branches) * max(spec.branches)

    def choices(self, outputs: Array, obs: Obs) -> tuple[Categorical, Array]:
        """Return the distribution over discrete actions, and which of them are legal."""
        legal = legal_by_branch(self.branches, obs.mask)
        logits = outputs.reshape(*outputs.shape[:-1], len(self.branches), -1)
        every = jnp.broadcast_to(True if legal is None else legal, logits.shape)
        return Categorical.masked(logits, legal), every


class BCModel(NamedTuple):
    actor: Network
    head: OutputHead


class BCState(NamedTuple):
    model: Any
    optimizer: Adam


class BC(Offline):
    about: ClassVar = About("bc", "offline", "Pomerleau 1989", UNMIXED, needs=("data",))
    acting_options: ClassVar[tuple[str, ...]] = ("epsilon", "action_noise")
    model_options: ClassVar[tuple[str, ...]] = ("norm_obs", "net_arch", "activation_fn")

    learning_rate: ScheduledAmount = linear(1e-3, 0.0)
    """Adam's learning rate."""
    label_smoothing: Share = 0.0
    """Discrete actions: the share of each label that is spread over all legal choices."""
    regression: Literal["squared", "absolute"] = "squared"
    """Continuous actions: fit the mean of the data, or its median."""
    epsilon: ScheduledShare = constant(0.1)
    """Discrete actions: the probability of a random legal choice while exploring."""
    action_noise: ScheduledAmount = constant(0.1)
    """Continuous actions: deviation of the noise while exploring. Its clock is "updates"."""

    @field_validator("action_noise", mode="before")
    @classmethod
    def _by_updates(cls, given: Any) -> Any:
        return {"clock": "updates"} | given if isinstance(given, dict) else given

    def schedules(self, spec: Spec) -> dict[str, Schedule]:
        return without(super().schedules(spec), "action_noise" if spec.branches else "epsilon")

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        return BCModel(
            new_network(self, spec.observation_space, OutputHead.outputs(spec), key),
            OutputHead(spec.branches),
        )

    def init(self, model: Any) -> BCState:
        return BCState(model, Adam.of(model))

    def action(
        self, head: OutputHead, outputs: Array, obs: Obs, key: PRNGKeyArray | None, clock: Clock
    ) -> Array:
        """Turn the actor's outputs into an action. With a key, it explores."""
        if not head.branches:
            noise = 0 if key is None else jax.random.normal(key, outputs.shape)
            return jnp.clip(jnp.tanh(outputs) + self.action_noise(clock) * noise, -1, 1)
        policy, legal = head.choices(outputs, obs)
        if key is None:
            return policy.greedy_action()
        draws = new_draws(key, policy.log_probs)
        return epsilon_greedy(draws, policy.log_probs, self.epsilon(clock), legal)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        outputs = model.actor(obs.value)
        return Decision(self.action(model.head, outputs, obs, key if explore else None, clock))

    def phases(self) -> tuple[Phase, ...]:
        return (Phase("learn", self.update, Logged(self.batch_size)),)

    def cloning_losses(
        self, head: OutputHead, outputs: Array, obs: Obs, action: Array
    ) -> Float[Array, "*rows"]:
        if not head.branches:
            error = jnp.tanh(outputs) - action
            return (error**2 if self.regression == "squared" else jnp.abs(error)).mean(-1)
        policy, legal = head.choices(outputs, obs)
        evenly = (jnp.where(legal, policy.log_probs, 0).sum(-1) / legal.sum(-1)).sum(-1)
        smoothing = self.label_smoothing
        return -((1 - smoothing) * policy.log_prob(action) + smoothing * evenly)

    def loss(self, model: Any, obs: Obs, action: Array) -> Float[Array, ""]:
        return self.cloning_losses(model.head, model.actor(obs.value), obs, action).mean()

    def update(self, state: BCState, window: Any, key: PRNGKeyArray, clock: Clock) -> Update:
        loss, grads = jax.value_and_grad(self.loss)(
            state.model, window.steps.obs, window.steps.action
        )
        model, optimizer = state.optimizer.step(state.model, grads, self.learning_rate(clock))
        return Update(BCState(model, optimizer), {"loss/policy": loss})
