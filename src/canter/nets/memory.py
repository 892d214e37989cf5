"""Recurrent cells. A cell's memory is one vector, which is zero at the start of an episode."""

from abc import abstractmethod

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from canter.nets.layers import Linear

Memory = Float[Array, "*batch memory"]
Vector = Float[Array, "*batch size"]


class Cell(eqx.Module):
    """The part that depends on the input alone is apart, so a sequence needs it only once."""

    from_input: eqx.AbstractVar[Linear]

    @abstractmethod
    def blank(self) -> Float[Array, " memory"]: ...

    @abstractmethod
    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        """The next memory, and the output."""


class GRU(Cell):
    """Cho et al. 2014."""

    from_input: Linear
    from_hidden: Linear

    def __init__(self, size: int, key: PRNGKeyArray):
        input_key, hidden_key = jax.random.split(key)
        self.from_input = Linear(size, 3 * size, input_key, gain=1.0)
        self.from_hidden = Linear(size, 3 * size, hidden_key, gain=1.0)

    def blank(self) -> Float[Array, " memory"]:
        return jnp.zeros(len(self.from_hidden.weight))

    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        x_reset, x_keep, x_new = jnp.split(from_input, 3, axis=-1)
        h_reset, h_keep, h_new = jnp.split(self.from_hidden(memory), 3, axis=-1)
        reset = jax.nn.sigmoid(x_reset + h_reset)
        keep = jax.nn.sigmoid(x_keep + h_keep + 1)  # leans to remembering at first
        hidden = keep * memory + (1 - keep) * jnp.tanh(x_new + reset * h_new)
        return hidden, hidden


class LSTM(Cell):
    """Hochreiter and Schmidhuber 1997, with a forget gate. Its memory is (hidden, cell), joined."""

    from_input: Linear
    from_hidden: Linear

    def __init__(self, size: int, key: PRNGKeyArray):
        input_key, hidden_key = jax.random.split(key)
        self.from_input = Linear(size, 4 * size, input_key, gain=1.0)
        self.from_hidden = Linear(size, 4 * size, hidden_key, gain=1.0)

    def blank(self) -> Float[Array, " memory"]:
        return jnp.zeros(2 * len(self.from_hidden.weight))

    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        hidden, cell = jnp.split(memory, 2, axis=-1)
        write, keep, new, show = jnp.split(from_input + self.from_hidden(hidden), 4, axis=-1)
        cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return jnp.concatenate([hidden, cell], axis=-1), hidden


CELLS = {"gru": GRU, "lstm": LSTM}
