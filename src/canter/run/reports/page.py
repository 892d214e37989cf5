"""What the reports share: the frame of a page, and charts inside it."""

import io
import json
from base64 import b64encode
from html import escape
from typing import Any

MARK = '<meta name="generator" content="Canter">'
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 1080px; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.25rem; margin-top: 2rem; overflow-wrap: anywhere; }
h3 { font-size: 1rem; margin-bottom: 0; }
.summary { color: #52606d; margin-top: .2rem; }
.over { color: #c92a2a; font-weight: 600; }
.charts { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(310px, 1fr)); }
figure { margin: 0; } figcaption { font-weight: 600; } img { width: 100%; }
dl { columns: 320px; column-gap: 2rem; font-size: .9rem; }
dl div { display: flex; justify-content: space-between; gap: 1rem; break-inside: avoid;
         border-bottom: 1px solid #e4e7eb; padding: .15rem 0; }
.flag { background: #fff4e6; border-left: 4px solid #e8590c; padding: .4rem .8rem;
        margin: .5rem 0; }
.wide { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-size: .9rem; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; border-bottom: 1px solid #e4e7eb;
         padding: .25rem 1.2rem .25rem 0; max-width: 28rem; overflow-wrap: break-word; }
.key { display: inline-block; min-width: 1.4em; border-radius: 3px; color: #fff;
       font-weight: 600; text-align: center; }
details { font-size: .9rem; overflow-wrap: anywhere; } summary { cursor: pointer; color: #52606d; }
dd { margin: 0; text-align: right; overflow-wrap: anywhere; font-family: ui-monospace, monospace; }
"""


def page(title: str, summary: str, body: str) -> str:
    """Only `body` is markup."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">{MARK}
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title><style>{_STYLE}</style></head>
<body><h1>{escape(title)}</h1><p class="summary">{escape(summary)}</p>
{body}</body></html>
"""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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


def figure(caption: str, axes: Any) -> str:
    drawing = io.BytesIO()
    axes.figure.savefig(drawing, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(drawing.getvalue()).decode()}"
    caption = escape(caption)
    return (
        f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" src="{source}"></figure>'
    )
