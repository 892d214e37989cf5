"""MADDPG: Lowe et al. 2017, "Multi-Agent Actor-Critic for Mixed Cooperative-Competitive
Environments", algorithm 1.

Each agent's critic learns from its own reward, and sees the global state and every agent's action.
An actor maximises its own critic, with the others' actions as they were replayed. Discrete actions
are sampled by the straight-through Gumbel-softmax.
"""

from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.off_policy import OffPolicy
from canter.algos.common.team import (
    SHARING,
    about_team,
    action_critic,
    agent_networks,
    encode_action,
    encoded_action_size,
    team_obs,
    team_steps,
)
from canter.algos.common.train_state import TrainState
from canter.algos.multi_agent.replay import (
    TeamReplayOptions,
    importance_weighted_mean,
    n_step_targets,
    sequence_priorities,
    team_replay_phase,
)
from canter.core.algorithm import Decision, Phase, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import NonNegative, Share
from canter.core.schedule import Clock, ScheduledAmount, constant, linear
from canter.core.spec import UNMIXED, Spec
from canter.maths.averages import agent_sum, masked_mean
from canter.maths.branches import Branches, legal_by_branch
from canter.maths.distributions import Categorical, exploration_noise, uniform_from
from canter.maths.returns import PerStep
from canter.nets.multi_agent.team import ActionCritic, AgentNetworks, TeamObs, others_actions
from canter.nets.network import unroll_with_successors
from canter.nets.sequence.memory import Memory

EncodedActions = Float[Array, "*batch agents size"]


class ActionHead(eqx.Module):
    """It turns an actor's outputs into actions, and holds no arrays."""

    branches: Branches = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def policy(self, outputs: Array, mask: Any) -> Categorical:
        logits = outputs.reshape(*outputs.shape[:-1], len(self.branches), -1)
        return Categorical.masked(logits, legal_by_branch(self.branches, mask))

    def greedy_action(self, outputs: Array, mask: Any) -> Array:
        return self.policy(outputs, mask).greedy_action() if self.branches else jnp.tanh(outputs)

    def encode(self, action: Array, mask: Any) -> EncodedActions:
        encoded = encode_action(self.branches, action)
        return encoded if self.branches or mask is None else jnp.where(mask, encoded, 0)

    def differentiable_action(self, outputs: Array, mask: Any, key: PRNGKeyArray) -> EncodedActions:
        if not self.branches:
            return self.encode(jnp.tanh(outputs), mask)
        log_probs = self.policy(outputs, mask).log_probs
        noisy = log_probs + jax.random.gumbel(key, log_probs.shape)
        soft = jax.nn.softmax(noisy).reshape(outputs.shape)
        return self.encode(noisy.argmax(-1), mask) + soft - jax.lax.stop_gradient(soft)


class MADDPGModel(NamedTuple):
    actor: AgentNetworks
    critic: ActionCritic
    head: ActionHead


class MADDPGMemory(NamedTuple):
    actor: Memory | None
    critic: Memory | None
    noise: Array | None  # of the last step, if it is correlated


class MADDPG(TeamReplayOptions, OffPolicy):
    about: ClassVar = about_team("maddpg", "Lowe et al. 2017", UNMIXED)
    acting_options: ClassVar = ("action_noise",)
    model_options: ClassVar[tuple[str, ...]] = (
        *("norm_obs", "norm_reward", "net_arch", "activation_fn", "memory", *SHARING),
    )

    share_parameters: bool = False
    learning_rate: ScheduledAmount = linear(2e-3, 0.0)
    """Adam's learning rate, for every network."""
    tau: Share = 0.01
    """Rate of the target networks' Polyak update."""
    action_noise: ScheduledAmount = constant(0.1)
    """Standard deviation of the Gaussian noise added to continuous actions while exploring."""
    output_penalty: NonNegative = 1e-3
    """Weight of the actor's squared outputs, which keeps tanh and softmax from saturating."""

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        steps, target, head = team_steps(window.steps), state.target, state.model.head
        obs, next_obs, (next_key, own_key) = steps.obs, steps.next_obs, jax.random.split(key)
        taken = head.encode(steps.action, obs.mask)

        def critic_features(model: Any) -> tuple[Array, Array]:
            return unroll_with_successors(model.critic.trunk, steps.extras.critic, steps)

        next_outputs = self.unroll_actor(target, steps)[1]
        next_action = head.differentiable_action(next_outputs, next_obs.mask, next_key)
        next_q = self.q_values(
            target, critic_features(target)[1], next_action, next_action, next_obs.alive
        )
        y = n_step_targets(self, steps, next_q)

        def critic_loss(model: Any) -> tuple[Array, Array]:
            """This is equation 6."""
            q = self.q_values(model, critic_features(model)[0], taken, taken, obs.alive)
            td_error = jnp.where(jnp.asarray(obs.alive), y - q, 0)
            return importance_weighted_mean(0.5 * td_error**2, window, obs.alive), td_error

        def actor_loss(model: Any) -> tuple[Array, None]:
            """This is equation 5."""
            outputs = self.unroll_actor(model, steps)[0]
            own = head.differentiable_action(outputs, obs.mask, own_key)
            q = self.q_values(model, critic_features(model)[0], own, taken, obs.alive)
            return masked_mean(self.output_penalty * (outputs**2).mean(-1) - q, obs.alive), None

        rate = self.learning_rate(clock)
        state, q_loss, td_error = state.gradient_step(critic_loss, rate, "critic")
        state, policy_loss, _ = state.gradient_step(actor_loss, rate, "actor")
        metrics = {"loss/q": q_loss, "loss/policy": policy_loss}
        return Update(state.polyak_update(self.tau), metrics, sequence_priorities(td_error))

    def q_values(
        self,
        model: Any,
        features: Array,
        own: EncodedActions,
        everyones: EncodedActions,
        alive: Any,
    ) -> PerStep:
        """Return each agent's value of its `own` action, beside the others' in `everyones`."""
        actions = jnp.concatenate([own, others_actions(everyones, alive)], axis=-1)
        return model.critic(features, alive, actions)[..., 0]

    def unroll_actor(self, model: Any, steps: Step) -> tuple[Array, Array]:
        return unroll_with_successors(model.actor, steps.extras.actor, steps)

    def step_actor(self, model: Any, memory: Any, obs: TeamObs) -> tuple[Memory | None, Array]:
        return model.actor.step(memory.actor, obs)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        inputs, head = team_obs(obs).value, model.head
        actor_memory, outputs = self.step_actor(model, memory, inputs)
        after = memory._replace(
            actor=actor_memory, critic=model.critic.step(memory.critic, inputs)[0]
        )
        stored = memory._replace(noise=None)
        if not explore:
            return Decision(head.greedy_action(outputs, obs.mask), after, stored)
        noise_key, at_random = jax.random.split(key)[0], self.is_warming_up(clock)
        noise, last = exploration_noise(
            noise_key, outputs.shape, memory.noise, self.noise_correlation
        )
        if head.branches:
            gumbel = -jnp.log(-jnp.log(jnp.clip((1 + uniform_from(noise)) / 2, 1e-7, 1 - 1e-7)))
            action = head.greedy_action(jnp.where(at_random, 0, outputs) + gumbel, obs.mask)
        else:
            noisy = jnp.clip(jnp.tanh(outputs) + self.action_noise(clock) * noise, -1, 1)
            action = jnp.where(at_random, uniform_from(noise), noisy)
        return Decision(action, after._replace(noise=last), stored)

    def value(self, model: Any, memory: Any, obs: Obs) -> Float[Array, " batch"]:
        unused: Any = jax.random.key(0)
        action = self.act(model, memory, obs, unused, unused, explore=False).action
        features = model.critic.step(memory.critic, team_obs(obs).value)[1]
        encoded = model.head.encode(action, obs.mask)
        q = self.q_values(model, features, encoded, encoded, obs.alive)
        return agent_sum(q, obs.alive)[..., 0] / q.shape[-1]

    def phases(self) -> tuple[Phase, ...]:
        return (team_replay_phase(self),)

    def build(self, spec: Spec, key: PRNGKeyArray) -> Any:
        (actor_key, critic_key), size = jax.random.split(key), encoded_action_size(spec)
        actor = agent_networks(self, spec, size, actor_key, memory=self.memory)
        critic = action_critic(self, spec, (1 + actor.size) * size, 1, critic_key)
        return MADDPGModel(actor, critic, ActionHead(spec.branches, size))

    def init(self, model: Any) -> TrainState:
        return TrainState.of(model, ("actor", "critic"))

    def begin(self, model: Any) -> Any:
        shape = model.critic.trunk.size, model.head.size
        noise = None if self.noise_correlation is None else jnp.zeros(shape)
        return MADDPGMemory(model.actor.initial_state(), model.critic.initial_state(), noise)
