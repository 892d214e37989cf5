"""The Multi-Agent Transformer: Wen et al. 2022, "Multi-Agent Reinforcement Learning is a Sequence
Modeling Problem".

An encoder attends over the agents' observations and gives the values. A decoder chooses the actions
one agent after another, so acting needs the whole team in one place. As in the authors' code, the
critic learns GAE's returns, with no target network. Both heads are linear.
"""

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from pydantic import model_validator

from canter.algos.common.team import (
    about_team,
    agent_networks,
    encode_action,
    encoded_action_size,
    team_obs,
)
from canter.algos.multi_agent.mappo import TeamPPOOptions
from canter.algos.policy_gradient.batch import Predictions, RolloutBatch, unroll
from canter.algos.policy_gradient.model import Behaviour, Distribution
from canter.algos.policy_gradient.ppo import PPO
from canter.algos.policy_gradient.teams import SharedRewardTeam, Team
from canter.core.algorithm import Decision
from canter.core.experience import Obs
from canter.core.options import Size
from canter.core.schedule import Clock
from canter.core.spec import ANY_ACTIONS, Spec
from canter.nets.layers import LayerNorm, Linear
from canter.nets.multi_agent.attention import Block, TeamDecoder, TeamEncoder
from canter.nets.network import Activation


class TransformerTeam(SharedRewardTeam):
    def critic(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> TeamEncoder:
        options, keys = self.options, jax.random.split(key, 3)
        *before, width = options.net_arch
        widths = options.net_arch if options.memory else tuple(before)
        layout: dict[str, Any] = self.critic_layout | {"widths": widths}
        embedding = agent_networks(options, spec, width, keys[0], **layout)
        blocks = self.blocks(keys[1], decodes=False)
        return TeamEncoder(embedding, LayerNorm(width), blocks, Linear(width, 1, keys[2], 0.01))

    def actor(self, spec: Spec, outputs: int, key: PRNGKeyArray) -> Any:
        if self.options.decentralized:
            return super().actor(spec, outputs, key)
        keys, width = jax.random.split(key, 3), self.options.net_arch[-1]
        embedding = Linear(encoded_action_size(spec), width, keys[0])
        blocks = self.blocks(keys[2], decodes=True)
        return TeamDecoder(embedding, blocks, Linear(width, outputs, keys[1], 0.01))

    def blocks(self, key: PRNGKeyArray, *, decodes: bool) -> tuple[Block, ...]:
        width, heads = self.options.net_arch[-1], self.options.n_heads
        keys = jax.random.split(key, self.options.n_layers)
        return tuple(Block(width, heads, own_key, decodes=decodes) for own_key in keys)


class MAT(TeamPPOOptions, PPO):
    about: ClassVar = about_team("mat", "Wen et al. 2022", ANY_ACTIONS)
    model_options: ClassVar = (
        *TeamPPOOptions.model_options,
        "n_layers",
        "n_heads",
        "decentralized",
    )
    reads_state: ClassVar = False
    stores_policy: ClassVar = True  # as it is expensive to compute again
    # The critic is the encoder, which the actor reads too.
    critic_arch: ClassVar = None  # type: ignore[misc]
    critic_learning_rate: ClassVar = None  # type: ignore[misc]

    net_arch: tuple[Size, ...] = (64,)
    """Widths of the layers that embed an observation. The transformer is as wide as the last."""
    activation_fn: Activation = "relu"
    """Activation function between the embedding layers. The transformer has GELU."""
    n_layers: Size = 1
    """Blocks in the encoder, and in the decoder."""
    n_heads: Size = 1
    """Heads of each attention layer."""
    decentralized: bool = False
    """The paper's MAT-Dec: in the decoder's place, actors that see only their own observations."""

    @model_validator(mode="after")
    def _check_width(self) -> Self:
        if not self.net_arch or self.net_arch[-1] % self.n_heads:
            raise ValueError(f"n_heads={self.n_heads} must divide the last width of net_arch.")
        return self

    @property
    def team(self) -> Team:
        return TransformerTeam(self)

    def predict(self, model: Any, batch: RolloutBatch) -> Predictions:
        """In learning, the earlier agents' actions are known, so one pass serves all."""
        if self.decentralized:
            return super().predict(model, batch)
        encoder, alive = model.critic, batch.obs.alive
        encoded = encoder.encode(unroll(encoder.members, batch.memory.critic, batch), alive)
        outputs = model.actor(encoded, encode_action(model.branches, batch.action), alive)
        return Predictions(outputs, encoder.output(encoded)[..., 0], None)

    def act(
        self, model: Any, memory: Any, obs: Obs, key: PRNGKeyArray, clock: Clock, *, explore: bool
    ) -> Decision:
        if self.decentralized:
            return super().act(model, memory, obs, key, clock, explore=explore)
        alive: Any = obs.alive
        next_memory, embedded = model.critic.members.step(memory.critic, team_obs(obs).value)
        encoded = model.critic.encode(embedded, alive)

        def decode(action: Array, _: None) -> tuple[Array, Distribution]:
            """Each pass settles one more agent. The same key keeps the earlier ones' actions."""
            outputs = model.actor(encoded, encode_action(model.branches, action), alive)
            policy = model.policy(outputs, obs.mask)
            return policy.sample(key) if explore else policy.greedy_action(), policy

        no_action = jnp.zeros_like(
            model.policy(model.actor.output(encoded), obs.mask).greedy_action()
        )
        action, policies = jax.lax.scan(decode, no_action, length=alive.shape[-1])
        policy = jax.tree.map(lambda x: x[-1], policies)
        return Decision(action, memory._replace(critic=next_memory), Behaviour(memory, policy))
