"""Times as people write them, in seconds."""

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
from dateutil import parser

from canter.core.errors import DataError

_WAY_OUT = 'Write times as 2031-12-24 18:30, or leave them out with columns={"time": None}.'
_YEAR_LAST = re.compile(r"\b(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})\b")
_DEFAULT = datetime(1970, 1, 1, tzinfo=UTC)  # for what a text leaves out


def as_seconds(given: Any) -> np.ndarray:
    """From numbers, NumPy's times or text. What is missing is NaN."""
    times = np.asarray(given)
    if times.dtype.kind in "Mm":
        return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
    if times.dtype.kind in "iuf":
        return times.astype(float)
    texts, which = np.unique(times.astype(str), return_inverse=True)
    return seconds_of(texts.tolist())[which]


def seconds_of(texts: list[str]) -> np.ndarray:
    day_first = _is_day_first(texts)
    return np.array([_seconds(text.strip(), day_first) for text in texts], float)


def _is_day_first(texts: list[str]) -> bool:
    found = [match for text in texts if (match := _YEAR_LAST.search(text))]
    firsts, seconds = ({int(match[place]) for match in found} for place in (1, 3))
    if max(seconds, default=0) > 12:
        return False
    if max(firsts, default=0) > 12 or any(match[2] == "." for match in found):
        return True
    # With one of the two constant, both readings give the same order, and it is the day that runs.
    if len(firsts) > 1 and len(seconds) > 1:
        raise DataError(
            f"in dates such as {found[0][0]}, the day could be either number. {_WAY_OUT}"
        )
    return len(firsts) > 1


def _seconds(text: str, day_first: bool) -> float:
    if not text:
        return np.nan
    if re.fullmatch(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?", text):
        return float(text.replace(",", "."))
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            swapped = day_first and bool(_YEAR_LAST.search(text))
            moment = parser.parse(text, default=_DEFAULT, dayfirst=swapped)
    except (ValueError, OverflowError):
        raise DataError(f"{text[:40]!r} is no time that Canter can read. {_WAY_OUT}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
