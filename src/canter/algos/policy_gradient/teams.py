"""The part of a policy gradient that says who acts: one agent, or a team.

A team's minibatch keeps the agents of a step together, so `batch_size` counts environment steps.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.asymmetric import actor_spec
from canter.algos.common.networks import new_network
from canter.algos.common.team import (
    agent_networks,
    central_network,
    team_obs,
    team_steps,
    with_team_reward,
)
from canter.core.experience import Obs, Step
from canter.core.spec import Spec
from canter.maths.averages import agent_mean, agent_sum
from canter.maths.returns import PerStep


@dataclass(frozen=True)
class SingleAgent:
    options: Any

    def actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        space = actor_spec(spec, self.options.critic_only).observation_space
        return new_network(self.options, space, outputs, key, **self.actor_layout)

    def critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return new_network(self.options, spec.observation_space, outputs, key, **self.critic_layout)

    @property
    def actor_layout(self) -> dict[str, Any]:
        return {"memory": self.options.memory, "output_gain": 0.01}

    @property
    def critic_layout(self) -> dict[str, Any]:
        return self.actor_layout | {"widths": self.options.critic_arch, "output_gain": 1.0}

    def log_std_shape(self, spec: Spec) -> tuple[int, ...]:
        return (spec.action_size,)

    def network_obs(self, obs: Obs) -> Obs:
        """Put what the networks read into the observation's value."""
        return obs

    def learning_steps(self, steps: Step) -> Step:
        """Return the steps with the rewards, costs and endings that are learned from."""
        return steps

    def baseline(self, values: PerStep, alive: Any) -> PerStep:
        """Return the value that advantages are measured from, given the critic's outputs."""
        return values

    def reported_value(self, values: Array, alive: Any) -> Float[Array, " batch"]:
        return values

    def policy_mask(self, alive: Any) -> Any:
        """Say which rows count in the actor's loss."""
        return alive

    def value_mask(self, alive: Any) -> Any:
        """Say which rows count in the critic's loss."""
        return alive


class Team(SingleAgent):
    """Each agent acts on its own observation and follows its own reward. Costs are shared.

    One critic sees the global state, and has an output for each agent.
    """

    def actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return agent_networks(self.options, spec, outputs, key, **self.actor_layout)

    def critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return central_network(self.options, spec, spec.agent_axis[0], key, **self.critic_layout)

    def log_std_shape(self, spec: Spec) -> tuple[int, ...]:
        return (*(() if self.options.share_parameters else spec.agent_axis), spec.action_size)

    def network_obs(self, obs: Obs) -> Obs:
        return team_obs(obs)

    def learning_steps(self, steps: Step) -> Step:
        cost = jnp.broadcast_to(steps.cost.mean(-1, keepdims=True), steps.cost.shape)
        return team_steps(steps._replace(cost=cost))

    def reported_value(self, values: Array, alive: Any) -> Float[Array, " batch"]:
        return agent_sum(values, alive)[..., 0] / alive.shape[-1]

    def policy_mask(self, alive: Any) -> Any:
        return alive if self.options.policy_active_masks else None

    def value_mask(self, alive: Any) -> Any:
        return alive if self.options.value_active_masks else None


class SharedRewardTeam(Team):
    """All agents follow one advantage, of the team's reward. Every critic output estimates that."""

    def critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        return central_network(self.options, spec, 1, key, **self.critic_layout)

    def learning_steps(self, steps: Step) -> Step:
        return super().learning_steps(with_team_reward(steps))

    def baseline(self, values: PerStep, alive: Any) -> PerStep:
        return agent_mean(values, alive)

    def reported_value(self, values: Array, alive: Any) -> Float[Array, " batch"]:
        return agent_mean(values, alive)[..., 0]
