"""How an algorithm for one agent makes its networks. `team.py` has the same for teams."""

from typing import Any, Literal

from gymnasium import spaces
from jaxtyping import PRNGKeyArray

from canter.core.options import Options, Size
from canter.nets.network import Activation, Network


class NetworkOptions(Options):
    net_arch: tuple[Size, ...] = (256, 256)
    """Widths of the hidden layers."""
    activation_fn: Activation = "relu"
    """Activation function of the hidden layers."""


class MemoryOptions(Options):
    memory: Literal["gru", "lstm"] | None = None
    """A recurrent cell after the hidden layers, as wide as the last of them."""


def new_network(
    options: NetworkOptions,
    space: spaces.Space,
    outputs: int,
    key: PRNGKeyArray,
    action_inputs: int = 0,
    *,
    widths: tuple[int, ...] | None = None,
    **layout: Any,
) -> Network:
    """Make a network of the options' activation, and of their widths unless others are given."""
    return Network(
        space,
        options.net_arch if widths is None else widths,
        outputs,
        key,
        activation=options.activation_fn,
        action_inputs=action_inputs,
        **layout,
    )
