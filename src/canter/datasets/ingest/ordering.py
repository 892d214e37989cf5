"""Putting rows in order by their episodes, steps or times, and finding the breaks in them."""

from typing import Any

import numpy as np

from canter.core.arrays import arrays_in, map_arrays
from canter.core.errors import DataError
from canter.datasets.ingest import timeline
from canter.datasets.ingest.times import WAY_OUT, as_seconds


def arrange(arrays: dict[str, Any], notes: list[str]) -> None:
    """Replace `episode`, `step` and `time` by the flags `breaks` and `gaps`, and sort the rest."""
    rows = len(arrays["rewards"])
    episode, step = (_numbers(role, arrays.pop(role, None), rows) for role in ("episode", "step"))
    time = arrays.pop("time", None)
    if time is not None and step is None and (time := as_seconds(time, notes)) is not None:
        _arrange_by_time(arrays, episode, _numbers("time", time, rows), notes)
        return
    if episode is None:
        if step is None:
            return
        if (step[1:] < step[:-1]).sum() > (step[1:] > step[:-1]).sum():  # the newest is first
            _sort(arrays, np.arange(rows)[::-1])
            step = step[::-1]
        changes = step[1:] <= step[:-1]
    else:
        order = _order(episode, step, notes)
        if order is not None:
            _sort(arrays, order)
            episode, step = episode[order], None if step is None else step[order]
        changes = episode[1:] != episode[:-1]
    if episode is not None or changes.any():  # a count that never restarts tells of no episodes
        arrays["breaks"] = np.append(changes, True)
    if step is not None:
        _find_gaps(step, changes, arrays, notes)


def _arrange_by_time(arrays: dict[str, Any], episode: Any, time: Any, notes: list[str]) -> None:
    closing = arrays.get("closing", np.zeros(len(time), bool))
    if (missing := np.isnan(time) & ~closing).any():
        raise DataError(f"row {np.argmax(missing) + 1:,} has no time. {WAY_OUT}")
    ends = np.zeros(len(time), bool)
    for flags in (arrays.get(role, ()) for role in ("terminated", "truncated", "done")):
        ends |= np.ravel(flags) != 0 if np.size(flags) == len(time) else False
    rows = timeline.order(time, episode, ends, notes)
    if (np.diff(rows) != 1).any():
        _sort(arrays, rows)
    within = ~ends[rows][:-1] & ~closing[rows][1:]
    if episode is not None:
        arrays["breaks"] = np.append(episode[rows][1:] != episode[rows][:-1], True)
        within &= ~arrays["breaks"][:-1]
    if (gaps := timeline.gaps(time[rows], within)).any():
        arrays["gaps"] = np.append(gaps, False)
        notes.append(
            f"Its times have gaps in {gaps.sum():,} places. Their episodes were cut there."
        )


def _numbers(role: str, given: Any, rows: int) -> np.ndarray | None:
    if given is None:
        return None
    numbers = np.asarray(given)
    if numbers.size != rows or numbers.dtype.kind not in ("iuf" if role != "episode" else "iufSU"):
        raise DataError(f"its {role} numbers must be one number for each of its {rows:,} steps.")
    return numbers.reshape(rows)


def _order(episode: np.ndarray, step: np.ndarray | None, notes: list[str]) -> np.ndarray | None:
    """Return None if the rows are in order. Episodes keep the order in which they first appear."""
    same = episode[1:] == episode[:-1]
    runs = episode[np.append(True, ~same)]
    scattered = len(np.unique(runs)) < len(runs)
    if not scattered and (step is None or not (same & (step[1:] < step[:-1])).any()):
        return None
    if step is None:
        notes.append(
            "Rows with the same episode number lie apart. Assumed: the episodes are interleaved. "
            "If numbers are used again, name a second column that tells them apart, as in "
            'columns={"episode": ["run", "episode"]}.'
        )
    _, first, which = np.unique(episode, return_index=True, return_inverse=True)
    return np.lexsort([first[which]] if step is None else [step, first[which]])


def _sort(arrays: dict[str, Any], order: np.ndarray) -> None:
    for role in arrays:
        if any(len(array) != len(order) for _, array in arrays_in(arrays[role])):
            raise DataError(f"its rows need sorting, but its {role} are not one for each step.")
        arrays[role] = map_arrays(lambda x: np.asarray(x)[order], arrays[role])


def _find_gaps(step: np.ndarray, changes: np.ndarray, arrays: dict, notes: list[str]) -> None:
    within = ~changes & ~arrays["closing"][1:] if "closing" in arrays else ~changes
    twice = within & (step[1:] == step[:-1])
    if twice.any():
        raise DataError(
            f"an episode has step {step[np.argmax(twice)]:g} twice. Give each episode its own "
            "number, and each step one row."
        )
    plain = within & (step[1:] == step[:-1] + 1)
    gaps = within & ~plain
    if 0 < gaps.sum() <= plain.sum():  # otherwise they count something else, such as seconds
        arrays["gaps"] = np.append(gaps, False)
        notes.append(f"Steps are missing in {gaps.sum():,} places. Their episodes were cut there.")
