"""Copying what environments show into a batch, checked against their spaces."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.errors import EnvError, NumericalError
from canter.core.experience import Obs
from canter.core.spaces import Path, assemble, choices, label, leaves, pick
from canter.core.spec import Spec
from canter.envs.masks import read_mask
from canter.envs.vec_env import Outcome

LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class ObservationBatch:
    """This holds the present observation and mask of each env.

    Each is copied as it arrives, because an environment may go on to change it in place.
    """

    def __init__(self, spec: Spec, size: int, name: str = "observation"):
        self._spec, self._name = spec, name
        self._parts = [
            (path, leaf, np.zeros((size, *leaf.shape), leaf.dtype))
            for path, leaf in leaves(spec.observation_space)
        ]
        path, leaf, batch = self._parts[0]
        self._plain: Any = (None, None, None) if path else (batch, leaf.shape, leaf.dtype)
        self._masks = np.ones((size, sum(spec.branches)), bool)
        self.masked: bool | None = None  # settled by the first mask, or its absence

    def write(self, rows: int | slice, obs: Any) -> None:
        """Write one env's observation, or with a slice a whole batch."""
        batch, shape, dtype = self._plain
        if (
            type(obs) is np.ndarray
            and obs.shape == shape
            and obs.dtype == dtype
            and type(rows) is int
        ):
            batch[rows] = obs  # the usual case, at a third of the cost
            return
        for path, leaf, batch in self._parts:
            value, shape = obs, leaf.shape if isinstance(rows, int) else batch.shape
            if path or type(obs) is not np.ndarray or (obs.shape, obs.dtype) != (shape, leaf.dtype):
                value = _conform(label(self._name, path), obs, path, leaf, shape)
            batch[rows] = value

    def write_mask(self, row: int, given: Any, *, ended: bool = False) -> None:
        if self.masked is None:
            self.masked = given is not None
        if self.masked:
            self._masks[row] = read_mask(given, self._spec, ended=ended)
        elif given is not None:
            raise EnvError("There is an action mask now, but there was none at the first reset.")

    def snapshot(self) -> Obs:
        path, _, batch = self._parts[0]
        if path:
            parts = (batch.copy() for _, _, batch in self._parts)
            value = assemble(self._spec.observation_space, parts)
        else:
            value = batch.copy()
        return Obs(value, self._masks.copy() if self.masked else None)


def _conform(name: str, obs: Any, path: Path, leaf: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Allow lists, other number types and axes of length one, but nothing that loses meaning."""
    try:
        value = np.asarray(pick(obs, path))
    except (LookupError, TypeError, ValueError) as error:
        raise EnvError(
            f"The {name} is missing or is not an array: it should fit {leaf}."
        ) from error
    if value.dtype.kind not in "biuf":
        raise EnvError(f"The {name} is {pick(obs, path)!r}, but it should fit {leaf}.")
    if value.shape != shape:
        if [n for n in value.shape if n != 1] != [n for n in shape if n != 1]:
            raise EnvError(f"The {name} has the shape {value.shape}, but its space is {leaf}.")
        value = value.reshape(shape)
    if leaf.dtype.kind == "f" or value.dtype == leaf.dtype:
        return value
    if not np.isfinite(value).all():
        raise NumericalError(f"The {name} holds a NaN or an infinity.")
    if (value.astype(leaf.dtype) != value).any():
        raise EnvError(f"The {name} holds {value.dtype} values that do not fit {leaf}.")
    return value


class ObservationCheck:
    """It finds what a network would silently misread, in a batch of observations."""

    def __init__(self, space: spaces.Space, name: str = "observation"):
        self._name = name
        self._ranges: list[tuple[Path, Any, Any, Any]] = []
        for path, leaf in leaves(space):
            if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
                counts, starts = (x.reshape(leaf.shape or ()) for x in choices(leaf))
                self._ranges.append((path, leaf, starts, starts + counts - 1))
            elif leaf.dtype.kind == "f":
                self._ranges.append((path, leaf, None, None))
            elif leaf.dtype.itemsize > 4:  # JAX holds whole numbers in 32 bits
                self._ranges.append((path, leaf, -(2**31), 2**31 - 1))

    def __call__(self, value: Any, whose: str = "environment {}") -> None:
        for path, leaf, lowest, highest in self._ranges:
            batch = pick(value, path)
            if lowest is None:
                if not _is_moderate(batch):
                    check_finite(label(self._name, path), batch, whose)
                continue
            outside = (batch < lowest) | (batch > highest)
            if outside.any():
                where = tuple(np.argwhere(outside)[0])
                limit = "32 bits" if isinstance(leaf, spaces.Box) else leaf
                raise EnvError(
                    f"The {label(self._name, path)} from {whose.format(where[0])} holds "
                    f"{batch[where]}, which does not fit {limit}."
                )


def observation_checker(spec: Spec) -> Callable[..., None]:
    """Return a function that checks a batch of `Obs`: the observations and any global state."""
    check_value, space = (
        ObservationCheck(spec.observation_space),
        getattr(spec, "state_space", None),
    )
    check_state = None if space is None else ObservationCheck(space, "state")

    plain = isinstance(shown := spec.observation_space, spaces.Box) and shown.dtype.kind == "f"

    def check(obs: Obs, *whose: str) -> None:
        if not (plain and _is_moderate(obs.value)):
            check_value(obs.value, *whose)
        if check_state is not None and obs.world is not None:
            check_state(obs.world, *whose)

    return check


def _is_moderate(batch: np.ndarray) -> bool:
    """Try the quickest proof that all is finite, which is nearly always enough."""
    return float(np.vdot(batch, batch)) < LARGEST_FLOAT32


def check_finite(name: str, batch: np.ndarray, whose: str = "environment {}") -> None:
    if _is_moderate(batch):
        return
    finite = np.isfinite(batch) if batch.itemsize <= 4 else np.abs(batch) <= LARGEST_FLOAT32
    if not finite.all():
        where = tuple(np.argwhere(~finite)[0])
        kind = "NaN" if np.isnan(batch[where]) else f"infinite in float32 ({batch[where]})"
        raise NumericalError(f"The {name} from {whose.format(where[0])} is {kind}.")


def check_outcome(outcome: Outcome, check_obs: Callable[[Obs], None]) -> None:
    check_finite("reward", outcome.reward)
    if outcome.cost is not None:
        check_finite("cost", outcome.cost)
    check_obs(outcome.next_obs)
    if outcome.obs is not outcome.next_obs:
        check_obs(outcome.obs)
