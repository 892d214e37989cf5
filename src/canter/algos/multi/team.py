"""What all the team algorithms share: whose networks are whose, and the team seen as one."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Float, PRNGKeyArray

from canter.core.agent import About, Online
from canter.core.errors import OptionError
from canter.core.experience import Obs, Step
from canter.core.options import Size
from canter.core.spec import ActionKind, Spec
from canter.core.team import TeamSpec
from canter.maths.branches import Branches
from canter.nets.network import Activation, Network
from canter.nets.team import ActionCritic, Central, Members, View, World

SHARING = "share_parameters", "agent_ids"


def about_team(name: str, paper: str, actions: tuple[ActionKind, ...]) -> About:
    return About(name, "multi-agent", paper, actions, needs=("agents",))


def viewed(obs: Obs) -> Obs:
    """With all that a team's networks may read as its value."""
    return obs._replace(value=View(obs.value, jnp.asarray(obs.alive), obs.world), world=None)


def together(steps: Step) -> Step:
    """With the team's reward and endings, on an agent axis of one. A death does not end it.

    The reward is the mean over all possible agents, just as the reported return is.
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


def viewed_steps(steps: Step) -> Step:
    return steps._replace(obs=viewed(steps.obs), next_obs=viewed(steps.next_obs))


def living_sum(x: Float[Array, "*batch agents"], alive: Any) -> Float[Array, "*batch 1"]:
    return jnp.where(alive, x, 0).sum(-1, keepdims=True)


def living_mean(x: Float[Array, "*batch agents"], alive: Any) -> Float[Array, "*batch 1"]:
    return living_sum(x, alive) / jnp.maximum(alive.sum(-1, keepdims=True), 1)


def as_input(branches: Branches, action: Array) -> Float[Array, "*batch size"]:
    """An action as a network reads it: one-hot choices, and the point that was executed."""
    picks, point = jnp.split(action, [len(branches)], axis=-1)
    chosen = jax.nn.one_hot(picks.astype(jnp.int32), max(branches, default=0))
    chosen = chosen.reshape(*action.shape[:-1], len(branches) * chosen.shape[-1])
    return jnp.concatenate([chosen, jnp.clip(point, -1, 1)], axis=-1)


def input_size(spec: Spec) -> int:
    return spec.action_size + len(spec.branches) * max(spec.branches, default=0)


class Teamwork(Online):
    reads_state: ClassVar = True

    net_arch: tuple[Size, ...] = (64, 64)
    """Widths of the hidden layers."""
    activation_fn: Activation = "relu"
    """Nonlinearity of the hidden layers."""
    share_parameters: bool = True
    """Let all agents use one network, and not each its own."""
    agent_ids: bool = True
    """Tell a shared network which agent it acts for."""

    def check(self, spec: Spec) -> None:
        super().check(spec)
        if self.saute:
            raise OptionError("saute holds one agent to a budget, so it does not apply to a team.")

    def members(
        self,
        spec: Any,
        outputs: int,
        key: PRNGKeyArray,
        *,
        central: bool = False,
        space: spaces.Space | None = None,
        **layout: Any,
    ) -> Members:
        """Each sees its own observation, or else `space`. If `central`, it also sees the world."""
        assert isinstance(spec, TeamSpec)
        space = spec.observation_space if space is None else space
        return Members(
            spaces.Tuple([space, World.space(spec)]) if central else space,
            len(spec.members),
            self._maker(outputs, **layout),
            key,
            shared=self.share_parameters,
            identified=self.agent_ids,
            world=World(spec.kinds) if central else None,
        )

    def central(self, spec: Any, outputs: int, key: PRNGKeyArray, **layout: Any) -> Central:
        return Central(self._maker(outputs, **layout)(World.space(spec), 0, key), World(spec.kinds))

    def action_critic(
        self,
        spec: Spec,
        inputs: int,
        outputs: int,
        key: PRNGKeyArray,
        memory: Any,
        widths: tuple[int, ...] | None = None,
    ) -> ActionCritic:
        """The actions, of `inputs` numbers, join after the first hidden layer."""
        trunk_key, head_key = jax.random.split(key)
        widths = (self.net_arch if widths is None else widths) or (64,)
        before_cell = widths[:1] if memory else ()
        trunk = self.members(
            spec, widths[0], trunk_key, central=True, widths=before_cell, memory=memory
        )
        features = spaces.Box(0, 1, widths[:1])
        head = self.members(
            spec, outputs, head_key, space=features, widths=widths[1:] or widths, inputs=inputs
        )
        return ActionCritic(trunk, head)

    def _maker(
        self, outputs: int, widths: tuple[int, ...] | None = None, inputs: int = 0, **more: Any
    ) -> Callable[..., Network]:
        def make(space: spaces.Space, identities: int, key: PRNGKeyArray) -> Network:
            return Network(
                space,
                self.net_arch if widths is None else widths,
                outputs,
                key,
                activation=self.activation_fn,
                action_inputs=inputs + identities,
                **more,
            )

        return make
