"""The spaces of a data set: inferred from its values, or given and then checked against them."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import Tree, arrays_in, map_arrays
from canter.core.errors import DataError, OptionError
from canter.core.parts import mask_width, sorting_order, to_sorted
from canter.core.spaces import assemble, choices, label, leaves, pick, same_layout, same_space
from canter.core.spec import Spec
from canter.datasets.precision import as_float32, narrowed, needs_float64
from canter.datasets.transitions import ActionScale, Spaces, Transitions, chunks

MOST_INFERRED_CHOICES = 10_000
ROUNDING = 1e-5  # of the width of an action's range


def as_space(given: Any, name: str) -> Any:
    """A number of choices, or the pair (low, high), stands for an action space too."""
    if given is None or isinstance(given, spaces.Space):
        return given
    if isinstance(given, int | np.integer) and not isinstance(given, bool) and given > 0:
        return spaces.Discrete(given)
    try:
        low, high = np.broadcast_arrays(*(np.array(side, np.float32) for side in given))
        return spaces.Box(low, high)
    except (TypeError, ValueError):
        raise OptionError(
            f"{name} must be a Gymnasium space, a number of choices or (low, high), not {given!r}."
        ) from None


def widened(space: Any, values: Tree) -> Any:
    """A Box with one pair of limits and no shape takes the shape of the values."""
    if not (isinstance(space, spaces.Box) and space.shape == () and isinstance(values, np.ndarray)):
        return space
    return spaces.Box(space.low.item(), space.high.item(), values.shape[1:] or (1,))


def inferred(data: Transitions, scale: ActionScale | None) -> tuple[Transitions, Spaces]:
    """Return the smallest spaces that hold the data."""

    def observed(x: np.ndarray) -> spaces.Space:
        if x.dtype.kind in "iu" and x.ndim == 1 and _are_few(x):
            return _discrete(x)
        if x.dtype == np.uint8:
            return spaces.Box(0, 255, x.shape[1:], np.uint8)
        dtype = np.float64 if needs_float64(x) else np.float32
        return spaces.Box(-np.inf, np.inf, x.shape[1:] or (1,), dtype)

    def acted(x: np.ndarray) -> spaces.Space:
        if scale != "unit" and x.dtype.kind != "f" and _are_few(x):
            lone = x is data.actions and x.size == len(x) and data.masks is not None
            return _discrete(x, data.masks.shape[1] if lone else None)  # type: ignore[union-attr]
        x = x.reshape(len(x), *x.shape[1:] or (1,))
        if scale == "unit":
            return spaces.Box(-1, 1, x.shape[1:])
        return spaces.Box(x.min(0).astype(np.float32), x.max(0).astype(np.float32))

    found = (
        _joined(map_arrays(observed, data.observations)),
        _joined(map_arrays(acted, data.actions)),
    )
    observations = _conformed("observations", data.observations, found[0])
    data = data._replace(
        observations=observations, actions=_conformed("actions", data.actions, found[1])
    )
    return data, Spaces(*found, True, scale != "unit", scale)


def fitted(
    data: Transitions, own: Spaces, observation_space: Any, action_space: Any, notes: list[str]
) -> tuple[Transitions, Spaces]:
    """Put the data into the spaces given, each of which may be None."""
    if observation_space is not None:
        if not own.observations_inferred and not same_layout(own.observation, observation_space):
            raise DataError(f"its observation space is {own.observation}, not {observation_space}.")
        observations = _conformed("observations", data.observations, observation_space)
        data = data._replace(observations=observations)
        own = own._replace(observation=observation_space, observations_inferred=False)
    if action_space is not None:
        declared = not own.actions_inferred and own.action_scale != "unit"
        if declared and not same_space(own.action, action_space):
            raise DataError(f"its action space is {own.action}, not {action_space}.")
        Spec(own.observation, action_space)
        actions = _conformed("actions", data.actions, action_space)
        if not declared:
            parts = leaves(action_space)
            scaled = (
                _in_units(pick(actions, p), leaf, own.action_scale, notes) for p, leaf in parts
            )
            actions = assemble(action_space, scaled)
        data = data._replace(actions=actions)
        own = own._replace(action=action_space, actions_inferred=False, action_scale="env")
    return data._replace(masks=_checked_masks(data, own)), own


def with_sorted_masks(data: Transitions, action_space: spaces.Space) -> Transitions:
    """Sort masks that are in the space's own order.

    Those of another width are refused in `fitted`.
    """
    order = sorting_order(action_space, mask_width)
    if order is None or data.masks is None or data.masks.shape[1] != len(order):
        return data
    return data._replace(masks=to_sorted(data.masks, order))


def _are_few(x: np.ndarray) -> bool:
    return int(x.max()) - min(int(x.min()), 0) < MOST_INFERRED_CHOICES


def _discrete(x: np.ndarray, count: int | None = None) -> spaces.Space:
    start = np.minimum(x.min(0).astype(int), 0)
    counts = x.max(0).astype(int) + 1 - start
    if x.size == len(x):
        return spaces.Discrete(count or counts.item(), start=start.item())
    return spaces.MultiDiscrete(counts, start=start)


def _joined(tree: Any) -> spaces.Space:
    if isinstance(tree, dict):
        return spaces.Dict([(key, _joined(part)) for key, part in tree.items()])
    return spaces.Tuple(map(_joined, tree)) if isinstance(tree, tuple) else tree


def _conformed(name: str, tree: Tree, space: spaces.Space) -> Tree:
    """Give the values the structure, the shapes and the types of `space`."""
    parts, held = leaves(space, f"space of the {name}"), dict(arrays_in(tree))
    sizes = [math.prod(leaf.shape) for _, leaf in parts]
    flat = isinstance(tree, np.ndarray) and tree.shape[1:] == (sum(sizes),)
    if flat and isinstance(space, spaces.Tuple):  # a table holds the parts side by side
        split = np.split(tree, np.cumsum(sizes)[:-1], axis=1)
        held = {path: part for (path, _), part in zip(parts, split, strict=True)}
    if held.keys() != {path for path, _ in parts}:
        found = ", ".join(f"{label(name, path)} of shape {x.shape[1:]}" for path, x in held.items())
        raise DataError(f"it has {found}, which does not fit {space}.")
    return assemble(space, (_as_leaf(label(name, path), held[path], leaf) for path, leaf in parts))


def _as_leaf(name: str, x: np.ndarray, leaf: Any) -> np.ndarray:
    own, wanted = ([n for n in shape if n != 1] for shape in (x.shape[1:], leaf.shape))
    if own != wanted and own != [math.prod(leaf.shape)]:
        raise DataError(f"its {name} have the shape {x.shape[1:]}, which does not fit {leaf}.")
    x = x.reshape(len(x), *leaf.shape)
    if leaf.dtype.kind == "f":
        precise = leaf.dtype == np.float64 and name.startswith("observations")
        return narrowed(x) if precise else as_float32(x)
    dtype = leaf.dtype if leaf.dtype.itemsize < 4 else np.int32
    lowest: Any = -np.inf
    highest: Any = np.inf
    if not isinstance(leaf, spaces.Box):
        counts, lowest = (values.reshape(leaf.shape) for values in choices(leaf))
        highest = lowest + counts - 1
    for part in chunks(len(x)):
        with np.errstate(invalid="ignore"):
            odd = (x[part].astype(dtype) != x[part]) | (x[part] < lowest) | (x[part] > highest)
        if odd.any():
            raise DataError(f"its {name} hold {x[part][odd][0]}, which does not fit {leaf}.")
    return x.astype(dtype, copy=False)


def _in_units(x: np.ndarray, leaf: Any, scale: ActionScale | None, notes: list[str]) -> np.ndarray:
    if not isinstance(leaf, spaces.Box):
        return x
    low, high = leaf.low.astype(np.float32), leaf.high.astype(np.float32)
    if scale == "unit":
        x = (low + high) / 2 + x * ((high - low) / 2)
    slack, axes = ROUNDING * (high - low), tuple(range(1, x.ndim))
    outside = sum(
        int(((x[part] < low - slack) | (x[part] > high + slack)).any(axes).sum())
        for part in chunks(len(x))
    )
    told = f"{outside:,} of its {len(x):,} actions lie outside {leaf}"
    if scale is None and outside > len(x) / 2:
        raise DataError(
            f'{told}. If they run from −1 to 1, give action_scale="unit". To clip them, give "env".'
        )
    if outside:
        notes.append(f"{told}. They were clipped to it.")
    elif scale is None and (low.min() < -1 or high.max() > 1) and max(-x.min(), x.max()) <= 1:
        notes.append(
            f"Its actions all lie between −1 and 1, unlike {leaf}. Assumed: they are in the "
            'units of the environment. To settle it, give action_scale="unit" or "env".'
        )
    return np.clip(x, low, high) if outside else x


def _checked_masks(data: Transitions, own: Spaces) -> np.ndarray | None:
    """As from an environment, a mask that allows nothing at an ending allows everything."""
    if data.masks is None:
        return None
    branches, masks = Spec(own.observation, own.action).branches, data.masks
    if masks.shape[1] != sum(branches):
        raise DataError(
            f"its action masks have {masks.shape[1]} entries, but {own.action} has "
            f"{sum(branches)} choices. To name the actions, give action_space."
        )
    parts = [(path, leaf) for path, leaf in leaves(own.action) if not isinstance(leaf, spaces.Box)]
    offsets = np.cumsum([0, *branches[:-1]])
    picks = [
        pick(data.actions, p).reshape(len(data.at), -1) - choices(leaf)[1] for p, leaf in parts
    ]
    legal = masks[data.at[:, None], offsets + np.concatenate(picks, axis=1)].all(1)
    if not legal.all():
        raise DataError(
            f"the action at index {np.argmin(legal):,} is not allowed by its mask, and "
            f"{(~legal).sum():,} are not in all. If the logging policy was free to ignore the "
            'masks, leave them out with columns={"masks": None} (or --column masks=).'
        )
    return masks | np.repeat(~np.logical_or.reduceat(masks, offsets, axis=1), branches, axis=1)
