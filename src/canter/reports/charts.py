"""Charts as images inside a page, which then needs no other file."""

import io
from base64 import b64encode
from typing import Any, NamedTuple


class Chart(NamedTuple):
    caption: str
    source: str  # a data URL


def new_axes(inches: tuple[float, float]) -> Any:
    # Imported here, as it takes half a second that a run without a folder need not pay.
    from matplotlib.figure import Figure

    margins = {"left": 0.75 / inches[0], "bottom": 0.48 / inches[1], "right": 0.97, "top": 0.93}
    axes = Figure(figsize=inches).subplots(gridspec_kw=margins)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e7eb")
    axes.set_axisbelow(True)
    return axes


def over_steps(axes: Any, unit: str) -> None:
    from matplotlib.ticker import EngFormatter, MaxNLocator

    axes.set_xlim(left=0)
    axes.set_xlabel(unit)
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(6))


def draw_limit(axes: Any, limit: float) -> None:
    axes.axhline(limit, color="#1f2933", linestyle="--", linewidth=1, label="limit")


def as_chart(caption: str, axes: Any) -> Chart:
    drawing = io.BytesIO()
    axes.figure.savefig(drawing, format="svg", metadata={"Date": None})
    return Chart(caption, f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}")
