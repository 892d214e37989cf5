"""The one way from an agent's action to a member of the action space."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import AnyArray, Tree, namespace
from canter.core.experience import Bounds
from canter.core.spaces import assemble, choices, leaves, pick
from canter.maths.bound_maps import to_interval


class ActionMap:
    """It works on batches: in NumPy on the host, in JAX when compiled.

    An agent's action has the indices of the discrete parts, and then the point of the unit box.
    """

    def __init__(self, space: spaces.Space, bounds_map: str = "linear"):
        self.space = space
        self._bounds_map = bounds_map
        self._leaves = [leaf for _, leaf in leaves(space)]
        self._simple = self._leaves[0] is space
        self._boxes = [leaf for leaf in self._leaves if isinstance(leaf, spaces.Box)]
        discrete = [leaf for leaf in self._leaves if not isinstance(leaf, spaces.Box)]
        self._box_columns, self._choice_columns = _columns(self._boxes), _columns(discrete)
        low = np.concatenate([[], *(leaf.low.ravel() for leaf in self._boxes)])
        high = np.concatenate([[], *(leaf.high.ravel() for leaf in self._boxes)])
        self.limits = Bounds(low.astype(float), high.astype(float))
        starts = np.concatenate([np.zeros(0, int), *(choices(leaf)[1] for leaf in discrete)])
        self._branches, self._starts = len(starts), starts if starts.any() else None

    def to_env(self, action: AnyArray, bounds: Bounds | None) -> Tree:
        on_host, picks, point = isinstance(action, np.ndarray), action, action
        if self._boxes:
            # In float64 on the host, so that the final cast cannot step over a bound.
            x = action[:, self._branches :] if self._branches else action
            kind = "linear" if bounds is None else self._bounds_map
            point = to_interval(
                x.astype(float) if on_host else x, bounds or self.limits, self.limits, kind
            )
        if self._branches:
            picks = (
                action[:, : self._branches].astype(np.int32) if action.dtype.kind == "f" else action
            )
            picks = picks if self._starts is None else picks + self._starts
        if self._simple:
            return _as_member(point if self._boxes else picks, self.space, on_host)
        points, picked = (
            (point[:, c] for c in self._box_columns),
            (picks[:, c] for c in self._choice_columns),
        )
        parts = (
            _as_member(next(points if isinstance(leaf, spaces.Box) else picked), leaf, on_host)
            for leaf in self._leaves
        )
        return assemble(self.space, parts)

    def from_env(self, batch: Tree) -> np.ndarray:
        """Return the agent's form of executed actions, on the static scale of the action space."""
        found = sorted(leaves(self.space), key=lambda pair: isinstance(pair[1], spaces.Box))
        parts = [pick(batch, path) for path, _ in found]
        flat = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
        picks, point = np.split(flat, [self._branches], axis=1)
        picks = picks if self._starts is None else picks - self._starts
        if not self._boxes:
            return picks.astype(np.int32)
        lower, upper = self.limits
        unit = (point - (lower + upper) / 2) / np.where(upper > lower, (upper - lower) / 2, 1)
        return np.concatenate([picks, np.clip(unit, -1, 1)], axis=1).astype(np.float32)

    def clip(self, bounds: Bounds) -> Bounds:
        """Clip `bounds` to the action space. A NaN stays one."""
        xp = namespace(bounds.lower)
        return Bounds(
            *(xp.minimum(xp.maximum(b, self.limits.lower), self.limits.upper) for b in bounds)
        )

    def representable(self, bounds: Bounds) -> Bounds:
        """Round inwards to numbers of the space's own type, unless none lies between the two."""
        lower, upper = bounds.lower.copy(), bounds.upper.copy()
        for leaf, columns in zip(self._boxes, self._box_columns, strict=True):
            low, high = lower[:, columns].astype(leaf.dtype), upper[:, columns].astype(leaf.dtype)
            inner_low = np.where(low < lower[:, columns], np.nextafter(low, np.inf), low)
            inner_high = np.where(high > upper[:, columns], np.nextafter(high, -np.inf), high)
            exists = inner_low <= inner_high
            lower[:, columns] = np.where(exists, inner_low, low)
            upper[:, columns] = np.where(exists, inner_high, low)
        return Bounds(lower, upper)


def _columns(parts: list[Any]) -> list[slice]:
    ends = np.cumsum([math.prod(leaf.shape) for leaf in parts], dtype=int)
    return [slice(a, b) for a, b in zip([0, *ends], ends, strict=False)]


def _as_member(flat: AnyArray, leaf: Any, on_host: bool) -> AnyArray:
    batch = flat.reshape((len(flat), *leaf.shape))
    return batch.astype(leaf.dtype) if on_host else batch


def unbatch(space: spaces.Space, batch: Tree) -> list[Tree]:
    """Return the members of `space` in a NumPy batch, as Gymnasium environments expect them."""
    if isinstance(space, spaces.Discrete):
        return batch.tolist()
    if isinstance(space, spaces.Dict):
        columns = [unbatch(inner, batch[key]) for key, inner in space.items()]
        return [dict(zip(space, row, strict=True)) for row in zip(*columns, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*map(unbatch, space.spaces, batch), strict=True))
    return [batch[row, ...] for row in range(len(batch))]
