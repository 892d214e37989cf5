"""ATOC: Jiang and Lu 2018, "Learning Attentional Communication for Multi-Agent Cooperation".

Each agent encodes a thought, and a gate decides whether it starts a group. An action follows from
the agent's thought and its group's integrated one, so acting needs the team in one place. The gate
learns from the mean gain in Q that the group brought its members.

It departs from the paper in three ways. Groups are by likeness of thoughts, as Canter knows no
positions. A critic sees the global state, or it could not value a message. Gains are scaled about
zero, not between their least and greatest, so that the gate opens just where communication helps.
"""

from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from gymnasium import spaces
from jaxtyping import Array, Float, Int, PRNGKeyArray
from pydantic import Field

from canter.algos.common.team import (
    about_team,
    action_critic,
    agent_networks,
    encoded_action_size,
    team_obs,
    team_steps,
)
from canter.algos.common.train_state import TrainState
from canter.algos.multi_agent.maddpg import MADDPG, ActionHead, EncodedActions
from canter.core.algorithm import Decision, Update
from canter.core.experience import Obs, Step, Window
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import UNMIXED, Spec
from canter.maths.averages import masked_mean
from canter.maths.returns import PerStep
from canter.nets.multi_agent.channel import Channel, Groups, nearest, seats
from canter.nets.multi_agent.team import ActionCritic, AgentNetworks, TeamObs
from canter.nets.network import unroll_with_successors
from canter.nets.sequence.memory import Memory


class CommunicatingActor(NamedTuple):
    thinking: AgentNetworks
    channel: Channel
    head: AgentNetworks

    def initial_state(self) -> Memory | None:
        return self.thinking.initial_state()

    def outputs(self, thoughts: Array, groups: Groups | None, alive: Any) -> Array:
        """With no groups, nobody communicates."""
        integrated = (
            jnp.zeros_like(thoughts) if groups is None else self.channel(thoughts, groups, alive)
        )
        return self.head(TeamObs(jnp.concatenate([thoughts, integrated], axis=-1), alive))


class ATOCModel(NamedTuple):
    actor: CommunicatingActor
    critic: ActionCritic
    head: ActionHead
    gate: AgentNetworks


class Grouping(NamedTuple):
    groups: Groups
    steps_left: Int[Array, "*batch"]


class ATOCMemory(NamedTuple):
    actor: Memory | None
    critic: Memory | None
    noise: Array | None
    plan: Grouping


class ATOC(MADDPG):
    about: ClassVar = about_team("atoc", "Jiang and Lu 2018", UNMIXED)
    model_options: ClassVar = (*MADDPG.model_options, "thought_size")

    share_parameters: bool = True
    thought_size: Size = 32
    """Numbers in a thought."""
    group_size: Annotated[Size, Field(ge=2)] = 4
    """The most agents in a group, with the one that starts it."""
    group_steps: Size = 5
    """The paper's T: steps for which the groups stay as they are."""

    def update(self, state: TrainState, window: Window, key: PRNGKeyArray, clock: Clock) -> Update:
        """The gate learns first (equation 2), and then the actor and the critic."""
        steps = team_steps(window.steps)
        alive: Any = steps.obs.alive
        thoughts, _ = unroll_with_successors(state.model.actor.thinking, steps.extras.actor, steps)
        started = (steps.extras.plan.groups[..., 0] >= 0) & alive
        gains = jnp.where(started, self.gains(state.model, steps, thoughts), 0)
        labels = 0.5 + 0.5 * gains / jnp.maximum(jnp.abs(gains).max(), 1e-8)

        def gate_loss(model: ATOCModel) -> tuple[Array, None]:
            logits = model.gate(TeamObs(thoughts, alive))[..., 0]
            return masked_mean(optax.sigmoid_binary_cross_entropy(logits, labels), started), None

        state, loss, _ = state.gradient_step(gate_loss, self.learning_rate(clock), "gate")
        state, metrics, priorities = super().update(state, window, key, clock)
        talking = masked_mean(started.astype(jnp.float32), alive)
        return Update(state, metrics | {"loss/gate": loss, "policy/talking": talking}, priorities)

    def gains(self, model: ATOCModel, steps: Step, thoughts: Array) -> Float[Array, "t b agents"]:
        """Return ΔQ of equation 1, for the group that each agent started."""
        alive: Any = steps.obs.alive
        mask, groups = steps.obs.mask, steps.extras.plan.groups
        features, _ = unroll_with_successors(model.critic.trunk, steps.extras.critic, steps)

        def q_with(groups: Groups | None) -> Array:
            action = model.head.greedy_action(model.actor.outputs(thoughts, groups, alive), mask)
            encoded = model.head.encode(action, mask)
            return self.q_values(model, features, encoded, encoded, alive)

        members, gain = seats(groups, alive).sum(-2), (q_with(groups) - q_with(None))[..., None, :]
        return (members * gain).sum(-1) / jnp.maximum(members.sum(-1), 1)

    def q_values(
        self,
        model: Any,
        features: Array,
        own: EncodedActions,
        everyones: EncodedActions,
        alive: Any,
    ) -> PerStep:
        return model.critic(features, alive, own)[..., 0]

    def unroll_actor(self, model: ATOCModel, steps: Step) -> tuple[Array, Array]:
        actor, groups = model.actor, steps.extras.plan.groups
        thoughts, next_thoughts = unroll_with_successors(actor.thinking, steps.extras.actor, steps)
        next_outputs = actor.outputs(next_thoughts, groups, steps.next_obs.alive)
        return actor.outputs(thoughts, groups, steps.obs.alive), next_outputs

    def step_actor(
        self, model: ATOCModel, memory: ATOCMemory, obs: TeamObs
    ) -> tuple[Memory | None, Array]:
        actor_memory, thoughts = model.actor.thinking.step(memory.actor, obs)
        return actor_memory, model.actor.outputs(thoughts, memory.plan.groups, obs.alive)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        """The groups are formed anew when they are due, before the agents act."""
        inputs, (groups, steps_left) = team_obs(obs).value, memory.plan
        _, thoughts = model.actor.thinking.step(memory.actor, inputs)
        logits = model.gate(TeamObs(thoughts, inputs.alive))
        threshold = jax.random.logistic(jax.random.split(key)[1], logits.shape) if explore else 0
        fresh = jnp.where(logits > threshold, nearest(thoughts, inputs.alive, self.group_size), -1)
        is_due = steps_left == 0
        groups = jnp.where(is_due[..., None, None], fresh, groups)
        plan = Grouping(groups, jnp.where(is_due, self.group_steps, steps_left) - 1)
        return super().act(model, memory._replace(plan=plan), obs, key, clock, explore=explore)

    def build(self, spec: Spec, key: PRNGKeyArray) -> ATOCModel:
        keys, size, widths = jax.random.split(key, 5), self.thought_size, self.net_arch
        one, two = (spaces.Box(-1, 1, (count * size,)) for count in (1, 2))
        head = ActionHead(spec.branches, encoded_action_size(spec))
        actor = CommunicatingActor(
            agent_networks(self, spec, size, keys[0], widths=widths[:1], memory=self.memory),
            Channel(size, keys[1]),
            agent_networks(self, spec, head.size, keys[2], space=two, widths=widths[1:]),
        )
        gate = agent_networks(self, spec, 1, keys[4], space=one, widths=(size,))
        return ATOCModel(actor, action_critic(self, spec, head.size, 1, keys[3]), head, gate)

    def begin(self, model: ATOCModel) -> ATOCMemory:
        agents = model.gate.size
        no_groups = jnp.full((agents, min(self.group_size, agents)), -1, jnp.int32)
        return ATOCMemory(**super().begin(model)._asdict(), plan=Grouping(no_groups, jnp.int32(0)))
