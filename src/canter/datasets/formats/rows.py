"""From the rows of a table, in batches, to one array for each role."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from canter.core.errors import DataError
from canter.datasets.formats.cells import Column
from canter.datasets.ingest.ordering import arrange
from canter.datasets.ingest.raw_data import Pile, RawData
from canter.datasets.ingest.times import seconds_of

_ENDS = "terminated", "truncated", "done", "breaks", "gaps"
_FLAGS = "terminated", "truncated", "done", "episode_starts"
_SEEN = "observations", "masks"  # all that the closing row of an episode needs
_PRECISE = "step", "observations", "next_observations"  # read in float64
_EXACT = 2**24  # whole numbers in float32


def gather(
    batches: Iterable[Any], roles: dict[str, list[str]], found: RawData, decimal_comma: bool = False
) -> None:
    found.columns = roles
    piles = {role: Pile(role) for role in (*roles, "closing")}
    before, may_be_whole = 0, False
    episodes: dict[str, int] = {}
    times: dict[str, int] = {}  # as they are written, since one date can settle how all are read
    for batch in batches:
        for role, values in _batch(batch, roles, before, decimal_comma, episodes, times).items():
            if len(values):
                piles[role].add(values)
        may_be_whole = not pa.types.is_floating(_innermost(batch[roles["actions"][0]].type))
        before += batch.num_rows
    arrays = found.arrays = {role: piles.pop(role).array() for role in list(piles)}
    pa.default_memory_pool().release_unused()
    if len(arrays["closing"]):
        if "time" in arrays:
            places, seconds = arrays.pop("time"), seconds_of([*times], found.notes)
            arrays |= {} if seconds is None else {"time": np.append(seconds, np.nan)[places]}
        arrange(arrays, found.notes)
        _close(arrays)
        actions = arrays["actions"]
        if may_be_whole and np.abs(actions).max() < _EXACT and not (actions % 1).any():
            arrays["actions"] = actions.astype(np.int32)


def _batch(
    batch: Any,
    roles: dict[str, list[str]],
    before: int,
    decimal_comma: bool,
    episodes: dict,
    times: dict,
) -> dict[str, np.ndarray]:
    """Its rows that are not empty. `closing` flags those with only an observation."""
    cells, sources = {}, {"episode": roles.get("episode", [])}
    for role in roles.keys() - {"episode", "time"}:
        parts = [Column(name, before, decimal_comma).numbers(batch[name]) for name in roles[role]]
        sources[role] = [name for name, p in zip(roles[role], parts, strict=True) for _ in p.T]
        with np.errstate(over="ignore"):  # the check for infinities names it
            cells[role] = np.concatenate(parts, 1, dtype=float if role in _PRECISE else "f4")
    if "episode" in roles:
        cells["episode"] = _numbered([batch[name] for name in roles["episode"]], episodes)
    if "time" in roles:
        cells["time"] = _numbered([batch[name] for name in roles["time"]], times)
    blank: dict[str, Any] = {
        role: np.isnan(cells[role]).all(1) for role in ("observations", "actions", "rewards")
    }
    closing = blank["actions"] & blank["rewards"]
    kept = ~(closing & blank["observations"])

    for role in (role for role in roles if role != "time"):
        values, needed = cells[role], kept if role in (*_SEEN, "episode") else ~closing
        empty = values < 0 if role == "episode" else np.isnan(values)
        if not role.startswith("next_"):
            _refuse(needed[:, None] & empty, sources[role], before, "is empty or NaN")
        if role == "costs":
            stray = closing[:, None] & ~empty & (values != 0)
            _refuse(stray, sources[role], before, "holds a cost, but the row has no action")
        elif role == "step":
            values[empty] = np.inf  # a closing row goes last
        elif role in _FLAGS:
            odd = ~empty & (values != 0) & (values != 1)
            _refuse(odd, sources[role], before, "must hold 0 or 1, or true or false")
            cells[role] = values == 1
    return {role: values[kept] for role, values in (cells | {"closing": closing}).items()}


def _innermost(kind: Any) -> Any:
    return _innermost(kind.value_type) if hasattr(kind, "value_type") else kind


def _numbered(columns: list[Any], known: dict[str, int]) -> np.ndarray:
    """Texts are numbered as they first appear. Empty cells give −1."""
    texts = (pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null("")) for cells in columns)
    coded = pc.binary_join_element_wise(*texts, "\n").dictionary_encode()
    names = coded.dictionary.to_pylist()
    numbers = [known.setdefault(name, len(known)) if name.strip() else -1 for name in names]
    return np.array(numbers, np.int32)[coded.indices.to_numpy(), None]


def _refuse(faulty: np.ndarray, names: list[str], rows_before: int, fault: str) -> None:
    for row, column in np.argwhere(faulty)[:1]:
        raise DataError(f"column {names[column]!r} of row {rows_before + row + 1:,} {fault}.")


def _close(arrays: dict[str, np.ndarray]) -> None:
    """A row with an observation, but no action or reward, holds the last one of its episode."""
    closing = arrays.pop("closing")
    if not closing.any():
        return
    breaks = arrays.get("breaks", closing)
    stray = closing & (np.append(True, (closing | breaks)[:-1]) | ~breaks)
    if stray.any():
        raise DataError(
            f"row {np.argmax(stray) + 1:,} has no action and no reward, but ends no episode."
        )
    arrays["closed"] = np.append(closing[1:], False)
    derived = "next_observations" not in arrays
    for role in arrays:
        if role in _ENDS:  # the ending may be marked on either row
            arrays[role][np.flatnonzero(closing) - 1] |= arrays[role][closing]
        if role not in _SEEN or not derived:
            arrays[role] = arrays[role][~closing]
