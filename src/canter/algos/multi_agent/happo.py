"""HAPPO: Kuba et al. 2022, "Trust Region Policy Optimisation in Multi-Agent Reinforcement
Learning", algorithm 3.

Each agent has its own actor. They learn one after another, in a random order, and each allows for
how those before it have changed. The critic learns last.
"""

from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from canter.algos.common.team import about_team
from canter.algos.multi_agent.mappo import TeamPPOOptions
from canter.algos.policy_gradient.base import PolicyState
from canter.algos.policy_gradient.batch import (
    Loss,
    RolloutBatch,
    current_policy,
    current_values,
    policy_log_ratio,
    unroll,
)
from canter.algos.policy_gradient.model import ActorCriticModel
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import SharedRewardTeam, Team
from canter.core.algorithm import Algorithm, Metrics, Update
from canter.core.experience import Step
from canter.core.schedule import Clock
from canter.core.spec import ANY_ACTIONS
from canter.maths.returns import PerStep
from canter.nets.adam import Adam


class HAPPOState(NamedTuple):
    model: ActorCriticModel
    optimizer: Adam  # of the critic
    actor_optimizers: Adam
    cloning: Adam | None
    multiplier: None = None


def actors_of(model: ActorCriticModel) -> ActorCriticModel:
    """Keep the arrays that have the agents as their first axis."""
    return replace(model, critic=None, value_scale=None)


def critic_of(model: ActorCriticModel) -> ActorCriticModel:
    return replace(model, actor=None, log_std=None)  # type: ignore[arg-type]


def batch_of(agent: Array, batch: RolloutBatch) -> RolloutBatch:
    """Return one agent's share of the batch, on an agent axis of one."""
    own = batch._replace(
        obs=batch.obs._replace(value=batch.obs.value._replace(world=None)),
        memory=batch.memory._replace(critic=None),
        old_predictions=batch.old_predictions and batch.old_predictions._replace(value=None),
        last=None,  # type: ignore[arg-type]
    )
    own = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, agent, 1, axis=2), own)
    return own._replace(last=batch.last)


class HAPPO(TeamPPOOptions, PPO):
    about: ClassVar = about_team("happo", "Kuba et al. 2022", ANY_ACTIONS)

    share_parameters: Literal[False] = False
    """Always off, as agents that learn in turn need networks of their own."""
    normalize_advantage: bool = True
    """Standardise the advantages of each rollout."""

    @property
    def team(self) -> Team:
        return SharedRewardTeam(self)

    def update(self, state: HAPPOState, rollout: Step, key: PRNGKeyArray, clock: Clock) -> Update:
        state, batch = self.prepare(state, rollout)
        order_key, actors_key, critic_key = jax.random.split(key, 3)

        def turn(carry: tuple[PolicyState, Array], agent: Array) -> tuple[tuple, Metrics]:
            actors, advantage = carry
            weighted, key = (
                batch._replace(advantage=advantage),
                jax.random.fold_in(actors_key, agent),
            )
            actors, advantage, metrics = self.update_agent(actors, weighted, agent, key, clock)
            return (actors, advantage), metrics

        def critic_loss(model: ActorCriticModel, batch: RolloutBatch) -> Loss:
            return self.critic_loss(*current_values(model, batch), batch, clock)

        order = jax.random.permutation(order_key, batch.advantage.shape[-1])
        actors = PolicyState(actors_of(state.model), state.actor_optimizers)
        advantage = super().normalized_advantage(batch)
        (actors, _), actor_metrics = jax.lax.scan(turn, (actors, advantage), order)
        critic = PolicyState(critic_of(state.model), state.optimizer)
        critic, critic_metrics, _ = self.run_epochs(
            critic, batch, critic_loss, critic_key, clock, epochs=self.n_epochs
        )
        state = state._replace(
            model=replace(critic.model, actor=actors.model.actor, log_std=actors.model.log_std),
            optimizer=critic.optimizer,
            actor_optimizers=actors.optimizer,
        )
        return Update(state, jax.tree.map(jnp.mean, actor_metrics) | critic_metrics)

    def update_agent(
        self,
        actors: PolicyState,
        batch: RolloutBatch,
        agent: Array,
        key: PRNGKeyArray,
        clock: Clock,
    ) -> tuple[PolicyState, PerStep, Metrics]:
        """The advantages come back times the agent's new ratios, which is the paper's M."""

        def loss(model: ActorCriticModel, own: RolloutBatch) -> Loss:
            return self.actor_loss(model, unroll(model.actor, own.memory.actor, own), own, clock)

        state, own = jax.tree.map(lambda x: x[agent], actors), batch_of(agent, batch)
        state, metrics, _ = self.run_epochs(
            state, own, loss, key, clock, epochs=self.n_epochs, max_kl=self.max_kl(clock)
        )
        ratio = jnp.exp(policy_log_ratio(current_policy(state.model, own), own))
        actors = jax.tree.map(lambda whole, new: whole.at[agent].set(new), actors, state)
        return actors, jnp.where(jnp.asarray(own.obs.alive), ratio, 1) * batch.advantage, metrics

    def normalized_advantage(self, batch: RolloutBatch) -> PerStep:
        """Standardising a minibatch would undo the weights of equation 11."""
        return batch.advantage

    def init(self, model: ActorCriticModel) -> HAPPOState:
        actor_optimizers, cloning = jax.vmap(Adam.of)(actors_of(model)), super().init(model).cloning
        return HAPPOState(model, Adam.of(critic_of(model)), actor_optimizers, cloning)

    @classmethod
    def started_from(cls, earlier: Algorithm) -> dict[str, Any]:
        return super().started_from(earlier) | {"share_parameters": False}
