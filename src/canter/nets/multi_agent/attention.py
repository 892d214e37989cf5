"""Attention among the agents of a team, and the two halves of the Multi-Agent Transformer."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from canter.nets.layers import LayerNorm, Linear
from canter.nets.multi_agent.team import AgentNetworks, Alive, Last, TeamObs
from canter.nets.network import Outputs
from canter.nets.sequence.attention import QUIET, Attention, Heeded, Tokens
from canter.nets.sequence.memory import Memory, Unrolled


class Block(eqx.Module):
    """This is self-attention, in a decoder also attention that the observations ask, and an MLP."""

    among: Attention
    across: Attention | None
    inner: Linear
    outer: Linear
    norms: tuple[LayerNorm, ...]

    def __init__(self, size: int, heads: int, key: PRNGKeyArray, *, decodes: bool):
        keys = jax.random.split(key, 4)
        self.among = Attention(size, heads, keys[0])
        self.across = Attention(size, heads, keys[1]) if decodes else None
        self.inner, self.outer = Linear(size, size, keys[2]), Linear(size, size, keys[3], QUIET)
        self.norms = tuple(LayerNorm(size) for _ in range(2 + decodes))

    def __call__(self, x: Tokens, heeded: Heeded, encoded: Tokens | None = None) -> Tokens:
        x = self.norms[0](x + self.among(x, x, heeded))
        if self.across is not None and encoded is not None:
            x = self.norms[1](encoded + self.across(encoded, x, heeded))
        return self.norms[-1](x + self.outer(jax.nn.gelu(self.inner(x))))


class TeamEncoder(eqx.Module):
    """Each agent's observation in the light of the others'. As a critic, it gives their values."""

    members: AgentNetworks
    norm: LayerNorm
    blocks: tuple[Block, ...]
    output: Linear

    def initial_state(self) -> Memory | None:
        return self.members.initial_state()

    def encode(self, x: Tokens, alive: Alive) -> Tokens:
        """Encode what `members` gives."""
        x = self.norm(jax.nn.gelu(x))
        for block in self.blocks:
            x = block(x, alive[..., None, :])
        return x

    def step(self, memory: Memory | None, view: TeamObs) -> tuple[Memory | None, Outputs]:
        memory, x = self.members.step(memory, view)
        return memory, self.output(self.encode(x, view.alive))

    def features(self, view: TeamObs) -> Any:
        return self.members.features(view)

    def unroll(self, memory: Memory | None, view: TeamObs, last: Last) -> Outputs:
        return self.unroll_features(memory, self.features(view), last).outputs

    def unroll_features(
        self, memory: Memory | None, features: Any, last: Last, successors: Any = None
    ) -> Unrolled:
        memory, now, after = self.members.unroll_features(memory, features, last, successors)
        after = None if after is None else self.output(self.encode(after, successors[1]))
        return Unrolled(memory, self.output(self.encode(now, features[1])), after)


class TeamDecoder(eqx.Module):
    """Each agent's policy, given the actions of the agents before it."""

    embedding: Linear
    blocks: tuple[Block, ...]
    output: Linear

    def initial_state(self) -> None:
        return None

    def __call__(self, encoded: Tokens, actions: Tokens, alive: Alive) -> Outputs:
        taken = jnp.where(alive[..., None], actions, 0)
        before = jnp.concatenate([jnp.zeros_like(taken[..., :1, :]), taken[..., :-1, :]], axis=-2)
        x, earlier = jax.nn.gelu(self.embedding(before)), jnp.tri(alive.shape[-1], dtype=bool)
        for block in self.blocks:
            x = block(x, earlier, encoded)
        return self.output(x)
