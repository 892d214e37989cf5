"""What `Policy.export` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Port(NamedTuple):
    """This is an input or output of the model."""

    shape: tuple[int, ...]  # after the batch axis
    dtype: str


@dataclass(frozen=True)
class Export:
    """This is a model that was checked and written.

    Attributes:
        path: The file.
        inputs, outputs: By name, the `shape` after the batch axis, and the `dtype`.
        largest_error: Between its actions and the policy's, as a share of an action's range.
    """

    path: Path
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    largest_error: float
