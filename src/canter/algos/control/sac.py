"""Soft actor-critic: Haarnoja et al. 2018, "Soft Actor-Critic Algorithms and Applications".

The critics, the entropy and its target all refer to the unit box, so narrow or moving bounds do
not disturb the temperature. An n-step return leaves out the entropy of the steps in between.
"""

from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.control.learner import (
    Critics,
    Metrics,
    Noise,
    PerAction,
    q_values,
)
from canter.algos.control.temperature import Tempered
from canter.algos.off_policy import OffPolicy
from canter.algos.training import Training
from canter.core.agent import About, Decision, Update
from canter.core.experience import Obs, Window
from canter.core.options import Real
from canter.core.schedule import Clock
from canter.core.spec import Spec
from canter.maths.distributions import TanhGaussian, TruncatedGaussian, clip_log_std, uniform_from
from canter.maths.returns import Transition, n_step
from canter.nets.network import Network


class SacModel(NamedTuple):
    actor: Network
    critics: Critics
    log_temperature: Float[Array, ""]
    cost_critics: Critics


class Next(NamedTuple):
    """What the policy does after each step of a batch."""

    action: Array
    bonus: Float[Array, " batch"]  # −α ln π


class SoftActorCritic(Tempered):
    model_options: ClassVar[tuple[str, ...]] = (
        *Tempered.model_options,
        "n_critics",
        "distribution",
    )

    target_entropy: Real | Literal["auto"] = "auto"
    """In the unit box; "auto" is minus the number of action dimensions."""
    backup_entropy: bool = True
    """Count the entropy of the next action in the critics' target."""
    distribution: Literal["tanh", "truncated"] = "tanh"
    """The policy: a Gaussian squashed by tanh, or one cut off at the edges of the unit box."""

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        actor_key, *critic_keys = jax.random.split(key, 1 + self.n_critics)
        return SacModel(
            actor=self.networks(self.for_actor(spec))(2 * spec.action_size, actor_key),
            critics=self.new_critics(spec, critic_keys),
            log_temperature=self.first_log_temperature(),
            cost_critics=self.new_cost_critics(spec, key),
        )

    def policy(self, model: SacModel, obs: Obs) -> TanhGaussian | TruncatedGaussian:
        mean, log_std = jnp.split(model.actor(obs.value), 2, axis=-1)
        log_std = clip_log_std(log_std)
        if self.distribution == "truncated":
            return TruncatedGaussian(jnp.tanh(mean), log_std)
        return TanhGaussian(mean, log_std)

    def best_action(self, model: SacModel, obs: Obs) -> Array:
        return self.policy(model, obs).best()

    def begin(self, model: SacModel) -> Noise:
        return None if self.correlation is None else jnp.zeros(len(model.actor.output.bias) // 2)

    def act(
        self,
        model: SacModel,
        memory: Noise,
        obs: Obs,
        key: PRNGKeyArray,
        clock: Clock,
        *,
        explore: bool,
    ) -> Decision:
        policy = self.policy(model, obs)
        if not explore:
            return Decision(policy.best(), memory)
        memory, noise = self.next_noise(memory, key, policy.log_std.shape)
        sampled, _ = policy.from_noise(noise)
        return Decision(jnp.where(self.warming_up(clock), uniform_from(noise), sampled), memory)

    def critic_penalty(
        self, state: Training, batch: Transition, key: PRNGKeyArray, critics: Critics, q: Array
    ) -> tuple[Any, Metrics]:
        """A further loss for `critics`, whose values of the batch's own actions are `q`."""
        return 0.0, {}

    def objective(self, state: Training, obs: Obs, action: Array, key: PRNGKeyArray) -> PerAction:
        """What the actor raises, besides the entropy of `action`."""
        return self.expected(state.model.critics, obs, action).min(0)

    def sampled(self, model: Any, obs: Obs, noise: Array) -> Next:
        action, log_prob = self.policy(model, obs).from_noise(noise)
        return Next(action, -self.temperature(model) * log_prob * self.backup_entropy)

    def next_value(self, state: Training, obs: Obs, then: Next, key: PRNGKeyArray) -> PerAction:
        """Equation 3."""
        return q_values(state.target.critics, obs, then.action).min(0) + then.bonus

    def evaluate(
        self, state: Training, batch: Transition, then: Next, key: PRNGKeyArray, clock: Clock
    ) -> Update:
        """Equation 5: the critics regress on the soft Bellman target."""
        next_value = self.next_value(state, batch.next_obs, then, key)
        penalty = partial(self.critic_penalty, state, batch, key)
        return self.fit_critics(state, batch, next_value, then.action, clock, penalty)

    def improve(
        self, state: Training, obs: Obs, noise: Array, key: PRNGKeyArray, clock: Clock
    ) -> tuple[Training, Metrics]:
        """Equation 9: the actor trades value against entropy. Then the temperature moves."""

        def actor_loss(model: SacModel) -> tuple[Array, Array]:
            action, log_prob = self.policy(model, obs).from_noise(noise)
            value = self.objective(state._replace(model=model), obs, action, key)
            return (self.temperature(model) * log_prob - value).mean(), -log_prob.mean()

        improved, loss, entropy = self.descend(state, actor_loss, clock, "actor")
        wanted = -noise.shape[-1] if isinstance(self.target_entropy, str) else self.target_entropy
        improved, metrics = self.tune(improved, entropy, wanted, clock)
        return improved, {"loss/policy": loss} | metrics

    def update(self, state: Training, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        batch = n_step(window, self.gamma)
        next_noise, noise = jax.random.normal(key, (2, *batch.action.shape))
        critic_key, actor_key = jax.random.fold_in(key, 1), jax.random.fold_in(key, 2)
        then = self.sampled(state.model, batch.next_obs, next_noise)
        state, metrics, priorities = self.evaluate(state, batch, then, critic_key, clock)
        state, more = self.improve(state, batch.obs, noise, actor_key, clock)
        return Update(state.follow(self.tau), metrics | more, priorities)


@final
class SAC(OffPolicy, SoftActorCritic):
    about: ClassVar = About("sac", "control", "Haarnoja et al. 2018", ("continuous",))
