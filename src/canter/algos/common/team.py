"""What the algorithms for teams share: their networks, and the team's reward and endings."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from canter.algos.common.networks import NetworkOptions, new_network
from canter.core.algorithm import About, Online
from canter.core.experience import Obs, Step
from canter.core.spec import ActionKind, Spec
from canter.core.team import TeamSpec
from canter.maths.branches import Branches
from canter.nets.multi_agent.team import (
    ActionCritic,
    AgentNetworks,
    CentralNetwork,
    GlobalState,
    TeamObs,
)
from canter.nets.network import Network

SHARING = "share_parameters", "agent_ids"


class TeamOptions(Online):
    reads_state: ClassVar = True

    share_parameters: bool = True
    """Let all agents use one network, and not each its own."""
    agent_ids: bool = True
    """Tell a shared network which agent it acts for."""


def about_team(name: str, paper: str, actions: tuple[ActionKind, ...]) -> About:
    return About(name, "multi-agent", paper, actions, needs=("agents",))


def team_obs(obs: Obs) -> Obs:
    """Put all that a team's networks may read into the observation's value."""
    return obs._replace(value=TeamObs(obs.value, jnp.asarray(obs.alive), obs.world), world=None)


def team_steps(steps: Step) -> Step:
    return steps._replace(obs=team_obs(steps.obs), next_obs=team_obs(steps.next_obs))


def with_team_reward(steps: Step) -> Step:
    """Give the steps the team's reward and endings, on an agent axis of one.

    A death does not end the team's episode. The reward is the mean over all possible agents, just
    as the reported return is.
    """
    last = steps.last[..., None]
    going_on = steps.next_obs.alive & (last | ~steps.truncated)
    terminated = ~going_on.any(-1, keepdims=True)
    return steps._replace(
        reward=steps.reward.mean(-1, keepdims=True),
        next_obs=steps.next_obs._replace(alive=going_on),
        terminated=terminated,
        truncated=last & ~terminated,
    )


def encode_action(branches: Branches, action: Array) -> Float[Array, "*batch size"]:
    """Return one-hot choices, all as wide as the widest, and the point that was executed."""
    choices, point = jnp.split(action, [len(branches)], axis=-1)
    one_hot = jax.nn.one_hot(choices.astype(jnp.int32), max(branches, default=0))
    one_hot = one_hot.reshape(*action.shape[:-1], len(branches) * one_hot.shape[-1])
    return jnp.concatenate([one_hot, jnp.clip(point, -1, 1)], axis=-1)


def encoded_action_size(spec: Spec) -> int:
    return spec.action_size + len(spec.branches) * max(spec.branches, default=0)


def agent_networks(
    options: Any,
    spec: Spec,
    outputs: int,
    key: PRNGKeyArray,
    action_inputs: int = 0,
    *,
    sees_state: bool = False,
    space: spaces.Space | None = None,
    **layout: Any,
) -> AgentNetworks:
    """Make a network for each agent, which reads its own observation or else `space`."""
    assert isinstance(spec, TeamSpec)

    def make(space: spaces.Space, id_inputs: int, key: PRNGKeyArray) -> Network:
        return new_network(options, space, outputs, key, action_inputs + id_inputs, **layout)

    space = spec.observation_space if space is None else space
    return AgentNetworks(
        spaces.Tuple([space, GlobalState.space(spec)]) if sees_state else space,
        len(spec.members),
        make,
        key,
        shared=options.share_parameters,
        identified=options.agent_ids,
        world=GlobalState(spec.kinds) if sees_state else None,
    )


def central_network(
    options: NetworkOptions, spec: Spec, outputs: int, key: PRNGKeyArray, **layout: Any
) -> CentralNetwork:
    """Make one network for the whole team, which reads the global state."""
    assert isinstance(spec, TeamSpec)
    network = new_network(options, GlobalState.space(spec), outputs, key, **layout)
    return CentralNetwork(network, GlobalState(spec.kinds))


def action_critic(
    options: Any,
    spec: Spec,
    action_inputs: int,
    outputs: int,
    key: PRNGKeyArray,
    widths: tuple[int, ...] | None = None,
) -> ActionCritic:
    """Make each agent a critic of the global state. Actions join after its first hidden layer."""
    trunk_key, head_key = jax.random.split(key)
    widths, memory = (options.net_arch if widths is None else widths) or (64,), options.memory
    before_cell, features = widths[:1] if memory else (), spaces.Box(0, 1, widths[:1])
    trunk = agent_networks(
        options, spec, widths[0], trunk_key, sees_state=True, widths=before_cell, memory=memory
    )
    head = agent_networks(
        options, spec, outputs, head_key, action_inputs, space=features, widths=widths[1:] or widths
    )
    return ActionCritic(trunk, head)
