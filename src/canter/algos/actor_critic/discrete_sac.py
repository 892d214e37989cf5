"""Discrete SAC: Christodoulou 2019, "Soft Actor-Critic for Discrete Action Settings".

Each expectation over the actions is an exact sum. The paper holds the entropy at 98% of the most
there is, which leaves the policy all but uniform. The default is half, and counts only the legal
actions.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.actor_critic.base import ActorCritic
from canter.algos.actor_critic.critics import Critics, PerAction
from canter.algos.actor_critic.networks import Noise
from canter.algos.actor_critic.sac import TemperatureOptions, temperature, update_temperature
from canter.algos.common.joint import ActionLayout, check_joint
from canter.algos.common.train_state import TrainState
from canter.core.algorithm import About, Update
from canter.core.experience import Obs
from canter.core.options import NonNegative, Share, Size
from canter.core.schedule import Clock, ScheduledShare, constant
from canter.core.spec import DISCRETE, Spec
from canter.maths.averages import masked_mean
from canter.maths.choices import Values, explore_epsilon_greedy, gather
from canter.maths.distributions import Categorical
from canter.maths.losses import squared_td_loss
from canter.maths.returns import Transition

NEARLY_ALL = 0.98  # of the most entropy, beyond which the temperature would grow for ever


class DiscreteSACModel(NamedTuple):
    actor: Any
    critics: Critics
    log_temperature: Float[Array, ""]
    layout: ActionLayout
    cost_critics: Critics = ()

    def log_policy(self, obs: Obs) -> Values:
        return Categorical.masked(self.actor(obs.value), self.layout.legal(obs)).log_probs

    def each_critics_q(self, obs: Obs) -> Float[Array, "critics *batch actions"]:
        return jnp.stack([critic(obs.value) for critic in self.critics])


def soft_value(log_policy: Values, q: Values, alpha: Array) -> Float[Array, "*batch"]:
    """This is equation 10."""
    probabilities = jnp.exp(log_policy)
    return (probabilities * q - alpha * (probabilities * log_policy)).sum(-1)


class DiscreteSAC(ActorCritic, TemperatureOptions):
    about: ClassVar = About("discrete_sac", "control", "Christodoulou 2019", DISCRETE)
    chooses_by: ClassVar = "joint"
    acting_options: ClassVar = ("epsilon",)
    model_options: ClassVar[tuple[str, ...]] = (*ActorCritic.model_options, "n_critics")

    net_arch: tuple[Size, ...] = (64, 64)
    batch_size: Size = 64
    target_entropy: NonNegative | Literal["auto"] = "auto"
    """The entropy to hold, in nats. "auto" is entropy_share of the most that there can be."""
    entropy_share: Share = 0.5
    """The entropy that target_entropy="auto" holds, as a share of the most there can be."""
    epsilon: ScheduledShare = constant(0.0)
    """The probability of a random legal action while exploring, in the policy's place."""

    def update(
        self, state: TrainState, batch: Transition, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        alpha, obs, next_obs = temperature(self, state.model), batch.obs, batch.next_obs
        next_q = state.target.each_critics_q(next_obs).min(0)
        y = batch.reward + batch.discount * soft_value(
            state.model.log_policy(next_obs), next_q, alpha
        )

        def critic_loss(model: DiscreteSACModel) -> tuple[Array, Array]:
            q = gather(model.each_critics_q(obs), model.layout.choice(batch.action))
            return squared_td_loss(q, y, batch.weight), jnp.abs(q - y).mean(0)

        def actor_loss(model: DiscreteSACModel) -> tuple[Array, Array]:
            """This is equation 12."""
            log_policy = model.log_policy(obs)
            value = soft_value(log_policy, model.each_critics_q(obs).min(0), alpha)
            entropy = Categorical(log_policy[..., None, :]).entropy()
            return -masked_mean(value, obs.alive), masked_mean(entropy, obs.alive)

        state, q_loss, td_errors = self.optimizer.step(state, critic_loss, clock, "critics")
        state, policy_loss, entropy = self.optimizer.step(state, actor_loss, clock, "actor")
        target = self.entropy_target(state.model.layout, obs)
        state, metrics = update_temperature(self, state, entropy, target, clock)
        metrics |= {"loss/q": q_loss, "loss/policy": policy_loss}
        return Update(state.polyak_update(self.tau), metrics, td_errors)

    def entropy_target(self, layout: ActionLayout, obs: Obs) -> Float[Array, ""]:
        legal, given = layout.legal(obs), self.target_entropy
        most = jnp.log(layout.choices)
        if legal is not None:
            most = masked_mean(jnp.log(legal.sum(-1)), obs.alive)
        target = self.entropy_share * most if isinstance(given, str) else given
        return jnp.minimum(target, NEARLY_ALL * most)

    def action_value(self, model: DiscreteSACModel, obs: Obs, action: Array) -> PerAction:
        return gather(model.each_critics_q(obs), model.layout.choice(action)).min(0)

    def greedy_action(self, model: DiscreteSACModel, obs: Obs) -> Array:
        return model.layout.action(model.log_policy(obs).argmax(-1))

    def exploring_action(
        self, model: DiscreteSACModel, obs: Obs, last_noise: Noise, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Array, Noise]:
        log_policy, (sample_key, coin_key) = model.log_policy(obs), jax.random.split(key)
        perturbed = log_policy + jax.random.gumbel(sample_key, log_policy.shape)
        epsilon = jnp.where(self.is_warming_up(clock), 1.0, self.epsilon(clock))
        choice, last_noise = explore_epsilon_greedy(
            coin_key,
            perturbed,
            epsilon,
            model.layout.legal(obs),
            last_noise,
            self.noise_correlation,
        )
        return model.layout.action(choice), last_noise

    def noise_size(self, model: DiscreteSACModel) -> int:
        return 1 + model.layout.choices

    def build(self, spec: Spec, key: PRNGKeyArray) -> DiscreteSACModel:
        actor_key, *critic_keys = jax.random.split(key, 1 + self.n_critics)
        return DiscreteSACModel(
            actor=self.networks.actor(spec, spec.n_joint, actor_key),
            critics=self.networks.critics(spec, critic_keys, spec.n_joint),
            log_temperature=jnp.log(jnp.float32(self.ent_coef_init)),
            layout=ActionLayout(spec.branches, 0),
        )

    def check(self, spec: Spec) -> None:
        check_joint(self.about.name, spec)
