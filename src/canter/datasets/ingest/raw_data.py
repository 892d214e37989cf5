"""What the reader of a format hands over, and the helpers that readers share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.errors import DataError
from canter.datasets.precision import needs_float64
from canter.datasets.transitions import ActionScale
from canter.system.extras import needs_extra
from canter.system.machine import free_bytes


@dataclass
class RawData:
    """`arrays` go by the names in `roles.py`, or by those of three flags for each step.

    `closed` flags the steps after which the observations hold one row more, the episode's last.
    `breaks` flags the last of an episode, and `gaps` those after which steps are missing.
    """

    format: str
    arrays: dict[str, Any]
    observation_space: spaces.Space | None = None
    action_space: spaces.Space | None = None
    action_scale: ActionScale | None = None
    time_limit: int | None = None  # as declared
    columns: dict[str, list[str]] = field(default_factory=dict)  # of a table, by role
    unused: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was assumed


class Pile:
    """This is an array that grows in place, where joining a list of parts would need twice the
    memory.
    """

    def __init__(self, name: str):
        self._name, self._bytes = name, bytearray()
        self._first: np.ndarray | None = None
        self._extremes: np.ndarray | None = None  # of each feature, as it was given

    def add(self, part: np.ndarray) -> None:
        """Floats are held in 32 bits, but for times, and observations that need more."""
        if self._first is None:
            narrow = part.dtype == "f8" and self._name != "step"
            self._first = np.empty((0, *part.shape[1:]), "f4" if narrow else part.dtype)
        first = self._first
        if part.shape[1:] != first.shape[1:]:
            raise DataError(
                f"the {self._name} have the shape {first.shape[1:]} at first, and {part.shape[1:]} "
                "later."
            )
        if self._name.endswith("observations") and (part.dtype, first.dtype) == ("f8", "f4"):
            self._widen_if_blurred(part)
        with np.errstate(over="ignore"):  # the check for infinities names it
            self._bytes += part.astype(self._first.dtype, copy=False).tobytes()

    def _widen_if_blurred(self, part: np.ndarray) -> None:
        before = self._extremes
        rows = part if before is None else np.concatenate([before, part])
        if len(rows):
            self._extremes = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        if needs_float64(rows):
            held = self.array().astype(np.float64)
            if before is not None:  # a feature that was constant so far can be restored
                held = np.where(before[0] == before[1], before[0], held)
            self._first, self._bytes = held[:0].copy(), bytearray(held.tobytes())

    def array(self) -> np.ndarray:
        if self._first is None:
            return np.zeros(0)
        return np.frombuffer(self._bytes, self._first.dtype).reshape(-1, *self._first.shape[1:])


def check_size(size: int) -> None:
    available = free_bytes()
    if size > available:
        raise DataError(
            f"it holds {size / 1e9:,.1f} GB, but {available / 1e9:.1f} GB of memory is free."
        )


@contextmanager
def needing_extra(what: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise DataError(needs_extra(what, "data")) from error


def side_by_side(role: str, parts: list[Any]) -> Any:
    """Return the arrays that make up one role, as one."""
    if len(parts) == 1:
        return parts[0]
    try:
        return np.column_stack([np.reshape(part, (len(part), -1)) for part in parts])
    except (TypeError, ValueError):
        raise DataError(f"the arrays that make up its {role} differ in length.") from None
