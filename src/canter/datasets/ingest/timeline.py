"""What a column of times says about the order of the rows, and about rows that are missing.

Dates settle the order. A bare number may also be an hour of the day, a countdown or a duration, so
it reorders rows only where nothing else explains it.
"""

import numpy as np

DAY = 86_400
FIRST_DATE = 1e8  # in seconds; anything smaller is a bare number
MOST_RESTARTS = 0.35  # of the rows. Shuffled ones go back in time at every second
STEADY = 0.75  # the share of steps that take about the usual time
LONGEST_SPAN = 1.5  # times the usual one
SHORTEST_WEEK = 5  # working days

_LEAVE_OUT = 'If not, give columns={"time": None}.'


def order(
    time: np.ndarray, episode: np.ndarray | None, ends: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Return the rows by episode and time.

    `ends` flags those that are marked as an episode's last.
    """
    which = (
        np.zeros(len(time), int) if episode is None else np.unique(episode, return_inverse=True)[1]
    )
    rows = _grouped(np.arange(len(time)), which)
    same = np.diff(which[rows]) == 0
    spans, dated = np.diff(time[rows])[same], np.nanmin(time) > FIRST_DATE
    if not spans.any():  # as with one date for each episode, which leaves its own order open
        spans, dated = np.minimum(np.diff(time[rows]), 0) * (np.diff(time[rows]) <= 0).all(), False
    falling = (spans < 0).sum() / max(np.count_nonzero(spans), 1)
    by_time = _grouped(np.argsort(time, kind="stable"), which)
    if MOST_RESTARTS < falling < 1 - MOST_RESTARTS:
        if dated or _usual_span(np.diff(time[by_time])[np.diff(which[by_time]) == 0]):
            return by_time
        notes.append(
            "Its times are in no order, and are not dates. Assumed: the rows are in order."
        )
        return rows
    if falling > MOST_RESTARTS:
        edges = ~same | (np.diff(time[rows]) > 0)
        lasts, firsts = (
            ends[rows][x].sum() for x in (np.append(edges, True), np.append(True, edges))
        )
        if not dated and lasts > firsts:
            return rows
        if not dated and lasts == firsts:
            notes.append(f"Its times count down. Assumed: the newest row is first. {_LEAVE_OUT}")
        rows = _grouped(np.arange(len(time))[::-1], which)
    # Without episode numbers, going back in time may be where another machine's log begins.
    if not (falling % 1 and dated and episode is not None):
        return rows
    is_repeated = (np.diff(time[by_time]) == 0) & (np.diff(which[by_time]) == 0)
    return rows if is_repeated.sum() > (spans == 0).sum() else by_time


def gaps(time: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Flag the rows, of those that their episode goes on from, after which some are missing."""
    spans, dated = np.diff(time), np.nanmin(time) > FIRST_DATE
    backwards, usual = within & (spans < 0) & dated, _usual_span(spans[within])
    if usual == DAY and dated and not np.isnan(time).any():
        days = (time // DAY).astype("datetime64[D]")
        week = np.isin(np.arange(7), (days.astype(int) + 3) % 7)  # from Monday
        if week.sum() >= SHORTEST_WEEK:  # no row is missing on a day that never has one
            spans = DAY * np.busday_count(days[:-1], days[1:], week.tolist())
    return backwards | (within & (spans > LONGEST_SPAN * usual) if usual else False)


def steadiness(spans: np.ndarray) -> float:
    """Return the share of the spans that are about the usual one."""
    usual = np.median(spans) if len(spans) else 0
    return float((np.abs(spans - usual) <= usual / 2).mean()) if usual > 0 else 0.0


def _usual_span(spans: np.ndarray) -> float | None:
    """Return None unless steps come at a steady rate.

    Only then can a long wait mean missing rows.
    """
    return float(np.median(spans)) if steadiness(spans) >= STEADY else None


def _grouped(rows: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Episodes keep the order in which they first appear."""
    _, first, which = np.unique(episode[rows], return_index=True, return_inverse=True)
    return rows[np.argsort(first[which], kind="stable")]
