"""The gated Transformer-XL: Parisotto et al. 2020, with the relative positions of Dai et al. 2019.

Each layer attends to its inputs of the last `span` steps of the episode, in acting and in learning
alike. The memory is which of those steps exist, and then the inputs, oldest first.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.maths.distributions import ILLEGAL_LOGIT
from canter.nets.layers import LayerNorm, Linear
from canter.nets.sequence.attention import sinusoidal_encoding
from canter.nets.sequence.memory import Cell, Memory, Unrolled, Vector

Tokens = Float[Array, "tokens batch size"]


class Gate(eqx.Module):
    """This is a GRU in place of a residual sum.

    The larger `closed` is, the more it is the identity.
    """

    from_output: Linear
    from_stream: Linear
    from_reset: Linear
    closed: Float[Array, " size"]

    def __init__(self, size: int, closed: float, key: PRNGKeyArray):
        keys = jax.random.split(key, 3)
        self.from_output = Linear(size, 3 * size, keys[0])
        self.from_stream = Linear(size, 2 * size, keys[1])
        self.from_reset = Linear(size, size, keys[2])
        self.closed = jnp.full(size, closed, jnp.float32)

    def __call__(self, x: Tokens, y: Tokens) -> Tokens:
        y_reset, y_update, y_new = jnp.split(self.from_output(y), 3, axis=-1)
        x_reset, x_update = jnp.split(self.from_stream(x), 2, axis=-1)
        new = jnp.tanh(y_new + self.from_reset(jax.nn.sigmoid(y_reset + x_reset) * x))
        update = jax.nn.sigmoid(y_update + x_update - self.closed)
        return (1 - update) * x + update * new


class Attention(eqx.Module):
    query: Linear
    key_value: Linear
    position: Linear
    output: Linear
    biases: Float[Array, "2 heads part"]  # u and v

    def __init__(self, size: int, heads: int, key: PRNGKeyArray):
        keys = jax.random.split(key, 4)
        self.query, self.position, self.output = (Linear(size, size, k) for k in keys[:3])
        self.key_value = Linear(size, 2 * size, keys[3])
        self.biases = jnp.zeros((2, heads, size // heads))

    def __call__(self, x: Tokens, lag: np.ndarray, seen: Bool[Array, "batch q k"]) -> Tokens:
        """The newest `q` of the `k` tokens ask. `lag` is how many steps older each key is."""
        size = x.shape[-1]

        def by_head(x: Array) -> Array:
            return x.reshape(*x.shape[:-1], *self.biases.shape[1:])

        query = by_head(self.query(x[-len(lag) :]))
        key, value = map(by_head, jnp.split(self.key_value(x), 2, axis=-1))
        position = by_head(self.position(sinusoidal_encoding(np.arange(lag.max() + 1), size)))[lag]
        scores = jnp.einsum("qbhd,kbhd->bhqk", query + self.biases[0], key)
        scores += jnp.einsum("qbhd,qkhd->bhqk", query + self.biases[1], position)
        scores = jnp.where(seen[:, None], scores * query.shape[-1] ** -0.5, ILLEGAL_LOGIT)
        mixed = jnp.einsum("bhqk,kbhd->qbhd", jax.nn.softmax(scores), value)
        return self.output(mixed.reshape(*mixed.shape[:2], size))


class Block(eqx.Module):
    attention: Attention
    dense: tuple[Linear, Linear]
    norms: tuple[LayerNorm, LayerNorm]
    gates: tuple[Gate, Gate]

    def __init__(self, size: int, heads: int, closed: float, key: PRNGKeyArray):
        keys = jax.random.split(key, 5)
        self.attention = Attention(size, heads, keys[0])
        self.dense = Linear(size, size, keys[1]), Linear(size, size, keys[2])
        self.norms = LayerNorm(size), LayerNorm(size)
        self.gates = Gate(size, closed, keys[3]), Gate(size, closed, keys[4])

    def __call__(self, tokens: Tokens, lag: np.ndarray, seen: Array) -> Tokens:
        attended = self.attention(self.norms[0](tokens), lag, seen)
        x = self.gates[0](tokens[-len(lag) :], jax.nn.relu(attended))
        y = self.dense[1](jax.nn.relu(self.dense[0](self.norms[1](x))))
        return self.gates[1](x, jax.nn.relu(y))


class GTrXL(Cell):
    blocks: tuple[Block, ...]
    span: int = eqx.field(static=True)
    size: int = eqx.field(static=True)

    def __init__(
        self, size: int, key: PRNGKeyArray, *, layers: int, heads: int, span: int, closed: float
    ):
        self.blocks = tuple(Block(size, heads, closed, k) for k in jax.random.split(key, layers))
        self.span, self.size = span, size

    def initial_state(self) -> Float[Array, " memory"]:
        return jnp.zeros(self.span * (1 + len(self.blocks) * self.size))

    def step(self, memory: Memory, x: Vector) -> tuple[Memory, Vector]:
        after, outputs, _ = self.unroll(memory, x[None], jnp.zeros((1, len(x)), bool), None)
        assert after is not None
        return after, outputs[0]

    def unroll(
        self, memory: Memory, x: Vector, last: Bool[Array, "time batch"], successors: Vector | None
    ) -> Unrolled:
        span, (time, batch) = self.span, last.shape
        exists, held = memory[:, :span].T > 0, jax.lax.stop_gradient(memory[:, span:])
        held = held.reshape(batch, -1, span, self.size).transpose(1, 2, 0, 3)
        episode = jnp.concatenate([jnp.where(exists, 0, -1), jnp.cumsum(last, axis=0) - last])
        kept = episode[-span:] == last.sum(0)
        when = np.arange(span + time)
        if successors is not None:  # more tokens, which no others see
            x, when = jnp.concatenate([x, successors]), np.concatenate([when, when[span:] + 1])
            episode = jnp.concatenate([episode, episode[span:]])
        lag, tokens = when[span:, None] - when, np.arange(len(when))
        earlier = (lag > 0) & (lag <= span) & (tokens < span + time)
        same_episode = episode.T[:, span:, None] == episode.T[:, None]
        seen = (earlier | (tokens[span:, None] == tokens)) & same_episode
        remembered = [kept.T]
        for block, before in zip(self.blocks, held, strict=True):
            inputs = jnp.concatenate([before, x])
            newest = jnp.where(kept[..., None], inputs[time : time + span], 0)
            remembered.append(newest.swapaxes(0, 1).reshape(batch, -1))
            x = block(inputs, lag.clip(0, span), seen)
        after = None if successors is None else x[time:]
        return Unrolled(jnp.concatenate(remembered, axis=-1), x[:time], after)
