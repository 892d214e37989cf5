"""Times as people write them, in seconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np
from dateutil import parser

from canter.core.errors import DataError
from canter.datasets.ingest.timeline import DAY, STEADY, steadiness

WAY_OUT = 'Write times as 2031-12-24 18:30, or leave them out with columns={"time": None}.'

_NUMBER = r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?"
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_DURATION = re.compile(r"(\d+) days?,? (.*)")
_THREE_NUMBERS = re.compile(r"\b(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})\b")
_READINGS = (4, 3, 1), (4, 1, 3), (1, 3, 4)  # the groups of that which are the year, month and day
_DEFAULT = datetime(1970, 1, 1, tzinfo=UTC)  # for what a text leaves out


def as_seconds(given: Any, notes: list[str]) -> np.ndarray | None:
    """Convert numbers, NumPy's times or text to seconds. What is missing is NaN."""
    times = np.asarray(given)
    if times.dtype.kind in "Mm":
        return (times - np.zeros((), times.dtype)) / np.timedelta64(1, "s")
    if times.dtype.kind == "f" or (
        times.dtype.kind in "iu" and not _COMPACT.fullmatch(str(times.max()))
    ):
        return times.astype(float)
    texts, which = np.unique(times.astype(str), return_inverse=True)
    seconds = seconds_of(texts.tolist(), notes)
    return None if seconds is None else seconds[which]


def seconds_of(texts: list[str], notes: list[str]) -> np.ndarray | None:
    """Return None if they are not times. A date and a time of day come on two lines."""
    texts = [re.sub(f"\n{_NUMBER}$", "", text).strip() for text in texts]
    if all(_COMPACT.fullmatch(text) for text in texts if text):
        texts = [f"{text[:8]}T{text[8:] or '00'}" if text else "" for text in texts]
    unclear = next(filter(None, map(_THREE_NUMBERS.search, texts)), None)
    readings = []
    for groups in _READINGS if unclear else _READINGS[:1]:
        with suppress(ValueError, OverflowError):
            readings.append(np.array([_seconds(text, groups) for text in texts], float))
    if not readings:
        notes.append(f"Its times cannot be read. Assumed: the rows are in order. {WAY_OUT}")
        return None
    # The right reading of a log's dates is the one in which they follow each other steadily.
    shares = [steadiness(np.diff(np.unique(x[~np.isnan(x)] // DAY))) for x in readings]
    best = readings[np.argmax(shares)]
    for other, share in zip(readings, shares, strict=True):
        is_alike = np.array_equal(best.argsort(kind="stable"), other.argsort(kind="stable"))
        if unclear and not is_alike and (share == max(shares) or max(shares) < STEADY):
            raise DataError(
                f"in dates such as {unclear[0]}, the day could be either number. {WAY_OUT}"
            )
    return best


def _seconds(text: str, groups: tuple[int, int, int]) -> float:
    def year_first(date: re.Match) -> str:
        year, month, day = date.group(*groups)
        year = f"20{year}" if len(year) == 2 else year
        return datetime(int(year), int(month), int(day)).date().isoformat()

    if not text:
        return np.nan
    if re.fullmatch(_NUMBER, text):
        return float(text.replace(",", "."))
    if duration := _DURATION.fullmatch(text):
        return int(duration[1]) * DAY + _seconds(duration[2], groups)
    text = _THREE_NUMBERS.sub(year_first, text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parser.parse(text, default=_DEFAULT)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
