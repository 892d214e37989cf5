"""A bounded part of a run's rows, so that reports cost the same however long the run is."""

from collections import deque
from collections.abc import Iterable

from canter.runs.metrics import Row

MOST_ROWS = 2000  # of each kind
LATEST_ROWS = 10


class _Thinned:
    """This holds evenly spaced rows, and the latest ones."""

    def __init__(self) -> None:
        self.spaced: list[Row] = []
        self.latest: deque[Row] = deque(maxlen=LATEST_ROWS)
        self._seen, self._stride = 0, 1

    def add(self, row: Row) -> None:
        if self._seen % self._stride == 0:
            self.spaced.append(row)
        if len(self.spaced) > MOST_ROWS:
            self.spaced, self._stride = self.spaced[::2], 2 * self._stride
        self.latest.append(row)
        self._seen += 1


class Outline:
    """This holds all rows of a short run. Of a long one it keeps some, with the best evaluation."""

    def __init__(self, rows: Iterable[Row], cost_limit: float | None):
        self._training, self._evaluations = _Thinned(), _Thinned()
        self._best: list[Row] = []
        self._cost_limit = cost_limit
        self.last: Row = {}
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        self.last, is_evaluation = row, "eval/return" in row
        (self._evaluations if is_evaluation else self._training).add(row)
        allowed = self._cost_limit is None or row.get("eval/cost", 0) <= self._cost_limit
        if is_evaluation and allowed:
            self._best = [max([row, *self._best], key=lambda row: row["eval/return"])]

    def rows(self) -> list[Row]:
        kinds = self._training, self._evaluations
        kept = [*self._best, *(row for kind in kinds for row in (*kind.spaced, *kind.latest))]
        return sorted({id(row): row for row in kept}.values(), key=lambda row: row["step"])
