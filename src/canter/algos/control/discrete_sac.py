"""Discrete SAC: Christodoulou 2019, "Soft Actor-Critic for Discrete Action Settings". Each
expectation over the actions is an exact sum.

The paper holds the entropy at 98% of the most there is, which leaves the policy all but uniform.
The default is half, and counts only the legal actions.
"""

from typing import ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.learner import Critics
from canter.algos.control.temperature import Tempered
from canter.algos.joint import Layout, check_joint
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About, Decision, Update
from canter.core.experience import Obs, Window
from canter.core.options import NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.choices import Draws, Values, chosen, epsilon_greedy, next_draws
from canter.maths.distributions import Categorical
from canter.maths.returns import Transition, n_step
from canter.nets.network import Network

NEARLY_ALL = 0.98  # of the most entropy, beyond which the temperature would grow for ever


class DiscreteSacModel(NamedTuple):
    actor: Network
    critics: Critics
    log_temperature: Float[Array, ""]
    layout: Layout
    cost_critics: Critics = ()


def _log_policy(model: DiscreteSacModel, obs: Obs) -> Values:
    return Categorical.masked(model.actor(obs.value), model.layout.legal(obs)).log_probs


def _soft_value(
    log_policy: Values, critics: Critics, obs: Obs, temperature: Array | float
) -> Array:
    """Equation 10."""
    q = jnp.stack([critic(obs.value) for critic in critics]).min(0)
    chances = jnp.exp(log_policy)
    return (chances * q - temperature * (chances * log_policy)).sum(-1)


@final
class DiscreteSAC(OffPolicy, Tempered):
    about: ClassVar = About("discrete_sac", "control", "Christodoulou 2019", DISCRETE)
    chooses_by: ClassVar = "joint"
    acting_options: ClassVar = ("epsilon",)
    model_options: ClassVar = (*Tempered.model_options, "n_critics")

    net_arch: tuple[Size, ...] = (64, 64)
    batch_size: Size = 64
    target_entropy: NonNegative | Literal["auto"] = "auto"
    """In nats. "auto" is entropy_share of the most that the legal actions allow."""
    entropy_share: Share = 0.5
    """The entropy that target_entropy="auto" holds, as a share of the most there can be."""
    epsilon: ScheduledShare = constant(0.0)
    """The chance of a random legal action while exploring, in the place of the policy's sample."""

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)

    def build(self, spec: Spec, key: PRNGKeyArray) -> DiscreteSacModel:
        actor_key, *critic_keys = jax.random.split(key, 1 + self.n_critics)
        actor = self.networks(self.for_actor(spec))(spec.n_joint, actor_key)
        critics = (self.critic_networks(spec)(spec.n_joint, own) for own in critic_keys)
        layout = Layout(spec.branches, 0)
        return DiscreteSacModel(actor, tuple(critics), self.first_log_temperature(), layout)

    def best_action(self, model: DiscreteSacModel, obs: Obs) -> Array:
        return model.layout.action(_log_policy(model, obs).argmax(-1))

    def begin(self, model: DiscreteSacModel) -> Draws | None:
        return None if self.correlation is None else jnp.zeros(1 + model.layout.choices)

    def act(
        self,
        model: DiscreteSacModel,
        memory: Draws | None,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        if not explore:
            return Decision(self.best_action(model, obs), memory)
        log_policy, (sample_key, coin_key) = _log_policy(model, obs), jax.random.split(key)
        sampled = log_policy + jax.random.gumbel(sample_key, log_policy.shape)
        draws, memory = next_draws(coin_key, sampled, memory, self.correlation)
        epsilon = jnp.where(self.warming_up(clock), 1.0, self.epsilon(clock))
        choice = epsilon_greedy(draws, sampled, epsilon, model.layout.legal(obs))
        return Decision(model.layout.action(choice), memory)

    def value(self, model: DiscreteSacModel, memory: Draws | None, obs: Obs) -> Array:
        choice = _log_policy(model, obs).argmax(-1)
        return jnp.stack([chosen(critic(obs.value), choice) for critic in model.critics]).min(0)

    def taken(self, model: DiscreteSacModel, batch: Transition) -> Float[Array, "critics batch"]:
        choice = model.layout.choice(batch.action)
        return jnp.stack([chosen(critic(batch.obs.value), choice) for critic in model.critics])

    def _wanted_entropy(self, layout: Layout, obs: Obs) -> Float[Array, ""]:
        legal = layout.legal(obs)
        most = jnp.log(layout.choices if legal is None else legal.sum(-1)).mean()
        given = self.target_entropy
        wanted = self.entropy_share * most if isinstance(given, str) else given
        return jnp.minimum(wanted, NEARLY_ALL * most)

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch, temperature = n_step(window, self.gamma), self.temperature(state.model)
        next_policy = _log_policy(state.model, batch.next_obs)
        next_value = _soft_value(next_policy, state.target.critics, batch.next_obs, temperature)
        state, metrics, priorities = self.fit_critics(state, batch, next_value, None, clock)

        def actor_loss(model: DiscreteSacModel) -> tuple[Array, Array]:
            """Equation 12."""
            log_policy = _log_policy(model, batch.obs)
            value = _soft_value(log_policy, model.critics, batch.obs, temperature)
            return -value.mean(), Categorical(log_policy[:, None]).entropy().mean()

        state, metrics["loss/policy"], entropy = self.descend(state, actor_loss, clock, "actor")
        wanted = self._wanted_entropy(state.model.layout, batch.obs)
        state, tuning = self.tune(state, entropy, wanted, clock)
        return Update(state.follow(self.tau), metrics | tuning, priorities)
