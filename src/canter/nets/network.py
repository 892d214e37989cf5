"""The network that actors and critics are made of."""

from collections.abc import Callable
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
from gymnasium import spaces
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from canter.core.arrays import Tree
from canter.core.experience import Step
from canter.nets.encoders import Encoder, Features
from canter.nets.layers import LayerNorm, Linear
from canter.nets.sequence.memory import CELLS, Cell, Memory, Unrolled

Activation = Literal["relu", "tanh", "elu", "silu", "gelu"]
Outputs = Float[Array, "*batch outputs"]


class Network(eqx.Module):
    """This is an encoder, dense layers, a recurrent cell if asked for, and a linear output."""

    encoder: Encoder
    hidden: tuple[Linear, ...]
    norms: tuple[LayerNorm, ...]  # one for each hidden layer, or none
    cell: Cell | None
    output: Linear
    activation: Activation = eqx.field(static=True)
    action_inputs: int = eqx.field(static=True)

    def __init__(
        self,
        space: spaces.Space,
        widths: tuple[int, ...],
        outputs: int,
        key: PRNGKeyArray,
        *,
        activation: Activation = "relu",
        action_inputs: int = 0,
        memory: Literal["gru", "lstm"] | Callable[[int, PRNGKeyArray], Cell] | None = None,
        layer_norm: bool = False,
        output_gain: float | None = None,
    ):
        """`output_gain` asks for orthogonal weights, with the gain √2 in the hidden layers."""
        encoder_key, cell_key, output_key, *hidden_keys = jax.random.split(key, 3 + len(widths))
        self.encoder = Encoder(space, encoder_key, layer_norm)
        sizes = (self.encoder.size + action_inputs, *widths)
        gain = None if output_gain is None else 2**0.5
        self.hidden = tuple(
            Linear(inputs, width, layer_key, gain)
            for inputs, width, layer_key in zip(sizes, widths, hidden_keys, strict=False)
        )
        self.norms = tuple(map(LayerNorm, widths)) if layer_norm else ()
        make_cell = CELLS[memory] if isinstance(memory, str) else memory
        self.cell = None if make_cell is None else make_cell(sizes[-1], cell_key)
        self.output = Linear(sizes[-1], outputs, output_key, output_gain)
        self.activation, self.action_inputs = activation, action_inputs

    @property
    def width(self) -> int:
        """Return the number of features."""
        return len(self.output.weight)

    def features(self, value: Tree, action: Array | None = None) -> Features:
        """Return what the last hidden layer gives."""
        x = self.encoder(value)
        if action is not None:
            x = jnp.broadcast_to(x, (*action.shape[:-1], x.shape[-1]))
            x = jnp.concatenate([x, action], axis=-1)
        for index, layer in enumerate(self.hidden):
            x = self.norms[index](layer(x)) if self.norms else layer(x)
            x = getattr(jax.nn, self.activation)(x)
        return x

    def __call__(self, value: Tree, action: Array | None = None) -> Outputs:
        """Apply a network without memory. `action` may have more leading axes than `value`."""
        return self.output(self.features(value, action))

    def initial_state(self) -> Memory | None:
        return None if self.cell is None else self.cell.initial_state()

    def step(
        self, memory: Memory | None, value: Tree, action: Array | None = None
    ) -> tuple[Memory | None, Outputs]:
        if self.cell is None or memory is None:
            return None, self(value, action)
        memory, x = self.cell.step(memory, self.features(value, action))
        return memory, self.output(x)

    def unroll(self, memory: Memory | None, value: Tree, last: Bool[Array, "time b"]) -> Outputs:
        """Apply `step` along the first axis, and clear the memory after each episode's end."""
        return self.unroll_features(memory, self.features(value), last).outputs

    def unroll_features(
        self,
        memory: Memory | None,
        features: Features,
        last: Bool[Array, "time batch"],
        successors: Features | None = None,
    ) -> Unrolled:
        """Do the rest of `unroll`, from the features of the steps and perhaps of their
        successors.
        """
        if self.cell is not None and memory is not None:
            memory, features, successors = self.cell.unroll(memory, features, last, successors)
        after = None if successors is None else self.output(successors)
        return Unrolled(memory, self.output(features), after)


def unroll_with_successors(network: Any, memory: Memory | None, steps: Step) -> tuple[Array, Array]:
    """Return a network's outputs for a sequence's observations, and for their true successors.

    `memory` is that stored with each step. A truncated episode's last observation is read with
    that episode's memory.
    """
    features, next_features = (network.features(obs.value) for obs in (steps.obs, steps.next_obs))
    first = None if memory is None else memory[0]
    _, outputs, next_outputs = network.unroll_features(
        first, features, jnp.asarray(steps.last), next_features
    )
    return outputs, next_outputs
