"""Progress in a notebook: one bar that is redrawn in its place, and needs no widgets."""

import time
from html import escape
from importlib import import_module

SECONDS_BETWEEN_DRAWINGS = 0.25


def show_note(text: str) -> None:
    """Show it as output, since a notebook colours standard error as a fault."""
    import_module("IPython.display").display({"text/plain": text}, raw=True)


class NotebookBar:
    def __init__(self, total: int):
        self._total, self._drawn = total, -float("inf")
        self._place = import_module("IPython.display").display(
            {"text/plain": ""}, raw=True, display_id=True
        )

    def draw(self, steps: int, line: str, *, last: bool = False) -> None:
        if last or time.monotonic() > self._drawn + SECONDS_BETWEEN_DRAWINGS:
            self._drawn = time.monotonic()
            bar = f'<progress value="{steps}" max="{self._total}"></progress>'
            html = f'{bar} <samp style="white-space: pre-wrap">{escape(line)}</samp>'
            self._place.update({"text/html": html, "text/plain": line}, raw=True)
