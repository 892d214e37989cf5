"""Recurrent cells. A cell's memory is one vector, which is zero at the start of an episode."""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import expand_like
from canter.nets.layers import Linear

Memory = Float[Array, "*batch memory"]
Vector = Float[Array, "*batch size"]

SHORT, MANY = 10, 256  # steps, and sequences: elsewhere writing a loop out only slows compiling


class Unrolled(NamedTuple):
    memory: Memory | None  # after the last step
    outputs: Float[Array, "time batch size"]
    successors: Float[Array, "time batch size"] | None  # of each step's true successor


class Cell(eqx.Module):
    """Its output has the size of its input."""

    @abstractmethod
    def initial_state(self) -> Float[Array, " memory"]: ...

    @abstractmethod
    def step(self, memory: Memory, x: Vector) -> tuple[Memory, Vector]: ...

    @abstractmethod
    def unroll(
        self, memory: Memory, x: Vector, last: Bool[Array, "time batch"], successors: Vector | None
    ) -> Unrolled:
        """Apply `step` along the first axis, and clear the memory after each episode's end.

        `successors` is met with the memory of its own episode, even where that has been cut short.
        """


class Recurrent(Cell):
    """The part that depends on the input alone is apart, so a sequence needs it only once."""

    from_input: eqx.AbstractVar[Linear]

    @abstractmethod
    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        """Return the next memory, and what is added to the input."""

    def step(self, memory: Memory, x: Vector) -> tuple[Memory, Vector]:
        memory, recalled = self.recur(memory, self.from_input(x))
        return memory, x + recalled

    def unroll(
        self, memory: Memory, x: Vector, last: Bool[Array, "time batch"], successors: Vector | None
    ) -> Unrolled:
        def advance(memory: Memory, now: tuple[Array, Array]) -> tuple[Memory, tuple[Array, Array]]:
            from_input, ends = now
            memory, recalled = self.recur(memory, from_input)
            return jnp.where(expand_like(ends, memory), self.initial_state(), memory), (
                memory,
                recalled,
            )

        # A loop's gradient copies all that each step kept. Written out, it is twice as quick.
        written_out = len(last) <= SHORT and last[0].size >= MANY
        memory, outputs = jax.lax.scan(
            advance, memory, (self.from_input(x), last), unroll=written_out
        )
        memories, recalled = outputs
        if successors is not None:
            _, successors = self.step(memories, successors)
        return Unrolled(memory, x + recalled, successors)


class GRU(Recurrent):
    """This is the GRU of Cho et al. 2014."""

    from_input: Linear
    from_hidden: Linear

    def __init__(self, size: int, key: PRNGKeyArray):
        input_key, hidden_key = jax.random.split(key)
        self.from_input = Linear(size, 3 * size, input_key, gain=1.0)
        self.from_hidden = Linear(size, 3 * size, hidden_key, gain=1.0)

    def initial_state(self) -> Float[Array, " memory"]:
        return jnp.zeros(len(self.from_hidden.weight))

    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        x_reset, x_keep, x_new = jnp.split(from_input, 3, axis=-1)
        h_reset, h_keep, h_new = jnp.split(self.from_hidden(memory), 3, axis=-1)
        reset = jax.nn.sigmoid(x_reset + h_reset)
        keep = jax.nn.sigmoid(x_keep + h_keep + 1)  # leans to remembering at first
        hidden = keep * memory + (1 - keep) * jnp.tanh(x_new + reset * h_new)
        return hidden, hidden


class LSTM(Recurrent):
    """This is the LSTM of Hochreiter and Schmidhuber 1997, with a forget gate.

    Its memory is (hidden, cell), joined.
    """

    from_input: Linear
    from_hidden: Linear

    def __init__(self, size: int, key: PRNGKeyArray):
        input_key, hidden_key = jax.random.split(key)
        self.from_input = Linear(size, 4 * size, input_key, gain=1.0)
        self.from_hidden = Linear(size, 4 * size, hidden_key, gain=1.0)

    def initial_state(self) -> Float[Array, " memory"]:
        return jnp.zeros(2 * len(self.from_hidden.weight))

    def recur(self, memory: Memory, from_input: Vector) -> tuple[Memory, Vector]:
        hidden, cell = jnp.split(memory, 2, axis=-1)
        write, keep, new, show = jnp.split(from_input + self.from_hidden(hidden), 4, axis=-1)
        cell = jax.nn.sigmoid(keep + 1) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
        hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
        return jnp.concatenate([hidden, cell], axis=-1), hidden


CELLS = {"gru": GRU, "lstm": LSTM}
