"""From the arrays that a reader found to checked transitions."""

from typing import Any

import numpy as np

from canter.core.arrays import Tree, arrays_in, map_arrays
from canter.core.errors import DataError
from canter.core.spaces import label
from canter.datasets.ingest.endings import Endings, settle
from canter.datasets.ingest.ordering import arrange
from canter.datasets.ingest.raw_data import Pile
from canter.datasets.ingest.roles import REQUIRED
from canter.datasets.precision import as_float32, narrowed
from canter.datasets.transitions import Transitions, chunks

MOST_ROWS = 2**30
_FLAGS = "terminated", "truncated", "done", "episode_starts", "closed", "breaks", "gaps"


def build(arrays: dict[str, Any], endings: Endings, notes: list[str]) -> Transitions:
    """It empties `arrays` as it goes, so that what it replaces is freed."""
    for role in (role for role in REQUIRED if role not in arrays):
        raise DataError(f"it has no {role}.")
    arrays["rewards"] = _column("rewards", arrays["rewards"], None)
    rows = len(arrays["rewards"])
    if not 0 < rows <= MOST_ROWS:
        raise DataError(f"it holds {rows:,} steps, and a data set has from 1 to {MOST_ROWS:,}.")
    arrange(arrays, notes)
    rewards = arrays.pop("rewards").astype(np.float32, copy=False)
    actions, costs = _numbers("actions", arrays.pop("actions"), rows), None
    if "costs" in arrays:
        costs = _column("costs", arrays.pop("costs"), rows).astype(np.float32, copy=False)
    marks = {role: _flags(role, arrays.pop(role), rows) for role in _FLAGS if role in arrays}

    seen = _seen("", arrays, None)
    finals = None
    if "next_observations" in arrays:
        _check_rows("observations", seen, rows)
        marks["jumps"], finals = _departures(seen, arrays, rows)
    terminated, truncated = settle(marks, rows, endings, notes)
    ends = terminated | truncated
    at = np.arange(rows, dtype=np.int32)
    if finals is None:
        known = _find_successors(seen, at, ends, marks.get("closed"))
        next_at = at + known
    else:
        seen, next_at, known = _append_finals(seen, finals, marks["jumps"], at, ends)
    for name, tree in {
        "observations": seen[0],
        "actions": actions,
        "rewards": rewards,
        "costs": costs,
    }.items():
        check_finite(name, tree)

    lasts = np.flatnonzero(ends)
    totals = [_sums(rewards, lasts), _sums(costs, lasts), np.diff(lasts, prepend=-1)]
    fields: list[Any] = [at, next_at, actions, rewards, costs, terminated, truncated]
    lost = truncated & ~known
    del at, next_at, actions, rewards, costs, terminated, marks, known
    if lost.any():
        # Without its successor such a step cannot bootstrap, and to call it terminal is wrong.
        truncated[:-1] |= lost[1:] & ~ends[:-1]
        gone = lost[lasts] & (totals[2] == 1)
        totals = [total[~gone] for total in totals]
        if gone.any():
            notes.append(f"Episodes of one step with no successor are left out: {gone.sum():,}.")
        for index, field in enumerate(fields):
            fields[index] = map_arrays(lambda x: _rows_where(x, ~lost), field)
        if lost.all():
            raise DataError("no step in it has a next observation.")
    return Transitions(*seen, *fields, *totals)


def _array(name: str, given: Any) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise DataError(f"the rows of its {name} differ in length.") from None
    if array.dtype.kind not in "biuf" or array.ndim == 0:
        what = f"values of type {array.dtype}" if array.ndim else f"one {type(given).__name__}"
        raise DataError(f"its {name} must be an array of numbers, not {what}.")
    if array.dtype.kind != "f" or name == "next_observations":  # which follow the observations
        return array
    return narrowed(array) if name == "observations" else as_float32(array)


def _numbers(name: str, given: Tree, rows: int | None) -> Tree:
    tree = map_arrays(lambda x: _array(name, x), given)
    if not arrays_in(tree) or any(len(x) and not x.size for _, x in arrays_in(tree)):
        raise DataError(f"its {name} are empty.")
    _check_rows(name, tree, len(arrays_in(tree)[0][1]) if rows is None else rows)
    return tree


def _check_rows(name: str, tree: Tree, rows: int) -> None:
    for _, array in arrays_in(tree):
        if len(array) != rows:
            raise DataError(f"its {name} have {len(array):,} rows, where {rows:,} are needed.")


def _column(name: str, given: Any, rows: int | None) -> np.ndarray:
    array = _array(name, given)
    if array.size != len(array):
        raise DataError(f"its {name} have the shape {array.shape}, not one number for each step.")
    if rows is not None and len(array) != rows:
        raise DataError(f"it has {len(array):,} rows of {name}, but {rows:,} of rewards.")
    return array.reshape(-1)


def _flags(name: str, given: Any, rows: int) -> np.ndarray:
    return _as_bool(name, _column(name, given, rows))


def _as_bool(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype != bool and (odd := (array != 0) & (array != 1)).any():
        where = tuple(np.argwhere(odd)[0])
        raise DataError(f"its {name} must be 0 or 1, but row {where[0]:,} holds {array[where]}.")
    return array.astype(bool, copy=False)


def _seen(prefix: str, arrays: dict[str, Any], part: slice | None) -> tuple[Tree, Any]:
    """Return observations and masks. With `part`, only those rows are read."""

    def read(role: str) -> Tree:
        if part is None:
            return arrays.pop(role, None)
        return map_arrays(lambda x: x[part], arrays.get(role))

    values, masks = (
        _numbers(f"{prefix}observations", read(f"{prefix}observations"), None),
        read(f"{prefix}masks"),
    )
    if masks is None and isinstance(values, dict) and not prefix:
        masks = values.get("action_mask")
    if masks is not None:
        masks = _numbers(f"{prefix}masks", masks, len(arrays_in(values)[0][1]))
        flat = [x.reshape(len(x), -1) for _, x in arrays_in(masks)]
        masks = _as_bool(f"{prefix}masks", np.concatenate(flat, axis=1))
    return values, masks


def _departures(seen: tuple, arrays: dict[str, Any], rows: int) -> tuple[np.ndarray, tuple]:
    """Return the steps whose next observation is not the next row's, and those next
    observations.
    """
    _check_rows("next_observations", arrays["next_observations"], rows)
    if isinstance(arrays["next_observations"], dict):
        arrays.setdefault("next_masks", arrays["next_observations"].get("action_mask"))
    jumps, piles = np.zeros(rows, bool), map_arrays(lambda _: Pile("next_observations"), seen)
    for part in chunks(rows):
        values, masks = _seen("next_", arrays, part)
        if _shapes(values) == _shapes(seen[0]):
            values = map_arrays(_as_precise_as, values, seen[0])
        following = values, None if seen[1] is None else masks
        for own, given in _pairs(seen if masks is not None else (seen[0], None), following):
            ahead = own[part.start + 1 : part.stop + 1]
            differs = (ahead != given[: len(ahead)]).any(axis=tuple(range(1, ahead.ndim)))
            jumps[part][: len(ahead)] |= differs
        if seen[1] is not None and masks is None:
            following = values, np.ones_like(seen[1][part])
        picked = jumps[part] | (np.arange(part.start, part.stop) == rows - 1)
        map_arrays(lambda pile, x, picked=picked: pile.add(x[picked]), piles, following)
    arrays.clear()
    return jumps, map_arrays(Pile.array, piles)


def _as_precise_as(array: np.ndarray, other: np.ndarray) -> np.ndarray:
    return as_float32(array) if array.dtype.kind == "f" and other.dtype != np.float64 else array


def _shapes(tree: Tree) -> list[tuple]:
    return [(path, x.shape[1:]) for path, x in arrays_in(tree)]


def _pairs(seen: Tree, following: Tree) -> list[tuple[np.ndarray, np.ndarray]]:
    shapes = [_shapes(seen), _shapes(following)]
    if shapes[0] != shapes[1]:
        own, other = ([shape for _, shape in found] for found in shapes)
        raise DataError(f"its observations have the shapes {own}, but the next ones {other}.")
    return [(a, b) for (_, a), (_, b) in zip(arrays_in(seen), arrays_in(following), strict=True)]


def _append_finals(
    seen: tuple, finals: tuple, jumps: np.ndarray, at: np.ndarray, ends: np.ndarray
) -> tuple[tuple, np.ndarray, np.ndarray]:
    """Return the longer observations, `next_at`, and which steps have a successor."""
    steps = np.flatnonzero(np.append(jumps[:-1], True))
    blank = ends[steps]  # at an ending, the next observation may have been left empty
    for _, final in arrays_in(finals[0]):
        blank &= np.isnan(final).reshape(len(final), -1).all(1)
    finals = map_arrays(lambda x: x[~blank], finals)
    check_finite("next_observations", finals[0], steps[~blank])
    next_at, known = at + 1, np.ones(len(at), bool)
    next_at[steps[~blank]] = len(at) + np.arange((~blank).sum())
    next_at[steps[blank]], known[steps[blank]] = steps[blank], False
    return map_arrays(lambda *both: np.concatenate(both), seen, finals), next_at, known


def _find_successors(
    seen: tuple, at: np.ndarray, ends: np.ndarray, closed: np.ndarray | None
) -> np.ndarray:
    """Return which steps have their successor in the next row.

    `at` is moved past the closing rows.
    """
    count, rows, episodes = len(arrays_in(seen)[0][1]), len(at), int(ends.sum())
    if closed is None and count == rows + episodes:
        closed = ends
    if closed is None:
        if count != rows:
            raise DataError(
                f"it has {count:,} rows of observations. Its {rows:,} steps need as many or, with "
                f"the last of each of its {episodes:,} episodes, {rows + episodes:,}."
            )
        return ~ends
    at[1:] += np.cumsum(closed[:-1], dtype=np.int32)
    return ~ends | closed


def check_finite(name: str, tree: Tree, numbers: np.ndarray | None = None) -> None:
    for path, array in arrays_in(tree):
        for part in chunks(len(array) if array.dtype.kind == "f" else 0):
            if not np.isfinite(array[part]).all():
                where = tuple(np.argwhere(~np.isfinite(array[part]))[0])
                kind = "a NaN" if np.isnan(array[part][where]) else "an infinity, in float32,"
                row = part.start + where[0] if numbers is None else numbers[part][where[0]]
                raise DataError(f"its {label(name, path)} hold {kind} at index {row:,}.")


def _sums(values: np.ndarray | None, lasts: np.ndarray) -> np.ndarray:
    totals = np.zeros(len(lasts))
    for part in chunks(0 if values is None else len(values)):
        assert values is not None
        episode = np.searchsorted(lasts, np.arange(part.start, part.stop))
        totals[episode[0] : episode[-1] + 1] += np.bincount(episode - episode[0], values[part])
    return totals


def _rows_where(array: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """Return `array[keep]`, without the eight bytes a row that its indices would take."""
    kept, filled = np.empty((np.count_nonzero(keep), *array.shape[1:]), array.dtype), 0
    for part in chunks(len(array)):
        rows = array[part][keep[part]]
        kept[filled : filled + len(rows)] = rows
        filled += len(rows)
    return kept
