"""From each format's marks to `terminated` and `truncated`."""

from typing import Literal

import numpy as np

from canter.core.errors import DataError

Endings = Literal["terminated", "truncated"] | int | None

# Below this, equal lengths more likely come from the task than from a time limit.
SHORTEST_TIME_LIMIT = 10
# If more steps than this do not go on from the one before, the rows are in no order.
MOST_JUMPS = 0.2

_OPTION = 'endings="terminated", endings="truncated" or endings=N for a time limit of N steps'


def settle(
    marks: dict[str, np.ndarray], rows: int, endings: Endings, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return both flags for each row. All `marks` but `episode_starts` flag an episode's last step.

    Besides the roles, they may hold `jumps`: the steps that the next row does not go on from.
    """
    nowhere = np.zeros(rows, bool)
    terminated, truncated, done, gaps, jumps = (
        marks.get(name, nowhere) for name in ("terminated", "truncated", "done", "gaps", "jumps")
    )
    breaks = marks.get("breaks", nowhere) | marks.get("closed", nowhere)
    breaks[:-1] |= marks.get("episode_starts", nowhere)[1:]
    delimited = not marks.keys().isdisjoint(("breaks", "closed", "episode_starts"))
    ends = terminated | truncated | done | breaks

    if not delimited and "truncated" not in marks:  # so time limits may be unmarked
        unmarked = jumps & ~ends
        if 0 < unmarked.sum() <= MOST_JUMPS * rows:
            ends |= unmarked
            notes.append(
                f"At {unmarked.sum():,} steps the next observation is not that of the next row, "
                "though no ending is marked. They were taken as time limits."
            )
        if isinstance(endings, int):
            ends |= _each_full_length(ends, endings)
        if endings is None and marks.keys().isdisjoint(("terminated", "done", "jumps")):
            raise DataError(
                "it does not mark where episodes end. Add a column terminated, truncated, done or "
                'episode, or give endings=N for episodes of N steps, or endings="truncated" for '
                "one long episode."
            )
    ends |= gaps
    ends[-1] = True

    told = marks.keys() & {"terminated", "truncated", "done"}
    if told == {"terminated"} and endings is None:
        _doubt(terminated, ends, notes, blind=not delimited and "jumps" not in marks)
    elif len(told) > 1:
        terminated = terminated if "terminated" in told else done & ~truncated
        if endings is not None:
            notes.append("It tells terminations from time limits itself, so endings was not used.")
    else:
        unknown = terminated | done
        if told <= {"truncated"} and (delimited or endings == "terminated"):
            unknown = ends & ~truncated & ~gaps
        terminated = _terminations(unknown, ends, endings, notes)
    return terminated, ends & ~terminated


def _lengths(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    lasts = np.flatnonzero(ends)
    return lasts, np.diff(lasts, prepend=-1)


def _each_full_length(ends: np.ndarray, limit: int) -> np.ndarray:
    cuts = np.zeros_like(ends)
    lasts, lengths = _lengths(np.append(ends[:-1], True))
    for last, length in zip(lasts[lengths > limit], lengths[lengths > limit], strict=True):
        cuts[last - length + limit : last : limit] = True
    return cuts


def _likely_limit(lengths: np.ndarray) -> int | None:
    longest = int(lengths.max())
    return longest if longest >= SHORTEST_TIME_LIMIT and (lengths == longest).sum() > 1 else None


def _terminations(
    unknown: np.ndarray, ends: np.ndarray, endings: Endings, notes: list[str]
) -> np.ndarray:
    if isinstance(endings, str) or not unknown.any():
        return unknown & (endings == "terminated")
    lasts, lengths = _lengths(ends)
    limit, terminated = endings or _likely_limit(lengths), unknown.copy()
    if limit is not None:
        terminated[lasts[lengths >= limit]] = False
    if endings is None:
        cut, total = unknown.sum() - terminated.sum(), unknown.sum()
        assumed = f"all {total:,} endings are terminations"
        if limit is not None:
            assumed = f"the {cut:,} episodes of {limit:,} steps, the longest, met a time limit"
            assumed += f", and the other {total - cut:,} terminated" if total > cut else ""
        notes.append(
            f"It does not tell time limits from terminations. Assumed: {assumed}. To settle it, "
            f"give {_OPTION}."
        )
    return terminated


def _doubt(terminated: np.ndarray, ends: np.ndarray, notes: list[str], *, blind: bool) -> None:
    """Say what is unsure.

    It is `blind` if nothing but the terminations shows where an episode ends.
    """
    lasts, lengths = _lengths(ends)
    limit = _likely_limit(lengths)
    if limit is not None and (count := terminated[lasts[lengths == limit]].sum()) > 1:
        notes.append(
            f"It marks no time limits, and {count:,} episodes terminate after exactly {limit:,} "
            f"steps, the longest. Assumed: they did terminate. To settle it, give {_OPTION}."
        )
    elif blind and lengths.max() >= SHORTEST_TIME_LIMIT:
        notes.append(
            f"It marks no time limits. Assumed: there were none, and the longest episode has "
            f"{lengths.max():,} steps. To settle it, give {_OPTION}."
        )
