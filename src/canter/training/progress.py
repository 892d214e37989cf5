"""Progress on standard error: a live line on a terminal, and plain lines in a log.

A notebook gets a bar instead.
"""

import time
from collections import deque
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from canter.runs.metrics import Row
from canter.system.display import readable
from canter.training.notebook import NotebookBar, show_note

SECONDS_BETWEEN_LINES = 10
HELD_OUT = {
    "validation/action_error": "action error",
    "validation/td_error": "TD error",
    "validation/loss": "loss",
}
_SHOWN = {
    "train/return": "return",
    "train/cost": "cost",
    "eval/return": "eval",
    "eval/cost": "eval cost",
} | HELD_OUT


class Display:
    def __init__(self, enabled: bool):
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
        self._live: Progress | None = None
        self._in_notebook = enabled and self._console.is_jupyter
        self._bar: NotebookBar | None = None
        self._latest: Row = {}
        self._marks: deque[tuple[float, int]] = deque(maxlen=20)
        self._steps = self._total = 0
        self._printed = (-float("inf"), "")

    def note(self, text: str) -> None:
        if self._in_notebook:
            show_note(text)
        elif not self._console.quiet:
            self._console.print(text, soft_wrap=True, emoji=False)

    def start(self, steps: int, total: int) -> None:
        self._steps, self._total = steps, total
        self._marks.append((time.perf_counter(), steps))
        if self._in_notebook:
            self._bar = NotebookBar(total)
        elif self._console.is_interactive and not self._console.quiet:
            columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
            self._live = Progress(*columns, console=self._console, redirect_stdout=False)
            self._task = self._live.add_task("", total=total, completed=steps)
            self._live.start()

    def show(self, steps: int, row: Row | None = None) -> None:
        now, self._steps = time.perf_counter(), steps
        self._latest |= {name: row[name] for name in _SHOWN if row and name in row}
        if now - self._marks[-1][0] > 0.25:
            self._marks.append((now, steps))
        if self._bar is not None:
            self._bar.draw(steps, self._line())
        elif self._live is not None:
            self._live.update(self._task, completed=steps, description=self._line())
        elif now - self._printed[0] > SECONDS_BETWEEN_LINES or (row and "eval/return" in row):
            self._print()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.draw(self._steps, self._line(), last=True)
        elif self._live is not None:
            self._live.stop()
        elif self._printed[1] and not self._printed[1].startswith(f"{self._steps:,}/"):
            self._print()

    def _print(self) -> None:
        self._printed = time.perf_counter(), self._line()
        self.note(self._printed[1])

    def _line(self) -> str:
        since, steps_then = self._marks[0]
        rate = (self._steps - steps_then) / (time.perf_counter() - since)
        parts = [f"{self._steps:,}/{self._total:,}"]
        parts += [
            f"{word} {readable(self._latest[name])}"
            for name, word in _SHOWN.items()
            if name in self._latest
        ]
        if rate > 0:
            left = timedelta(seconds=round(min(max(self._total - self._steps, 0) / rate, 1e10)))
            parts += [f"{rate:,.0f} steps/s", f"{left} left"]
        return "  ".join(parts)
