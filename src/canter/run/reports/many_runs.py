"""The page that compares many runs. Users' text stays out of the charts, which use letters."""

from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np

from canter.maths.bootstrap import Estimate, Statistic, estimate, interquartile_mean, mean
from canter.run.reports.comparing import Comparison, Setting
from canter.run.reports.page import as_text, draw_limit, figure, new_axes, over_steps, page

COLOURS = "#1c6dd0", "#d9480f", "#2b8a3e", "#9c36b5", "#0c8599", "#a61e4d", "#9a7400", "#495057"
DASHES = "-", "--", ":"
MOST_CURVES = len(COLOURS) * len(DASHES)
MOST_POINTS, RESAMPLES = 60, 1000  # of a curve, and at each of its points
METHOD = (
    "A return is the interquartile mean over seeds, and a cost the mean. Bands and intervals are "
    "95% percentile bootstraps over seeds. A final score is a run's last evaluation."
)


def render(found: list[Comparison]) -> str:
    runs = sum(len(setting.runs) for comparison in found for setting in comparison.settings)
    tasks = found[0].task if len(found) == 1 else f"{len(found):,} tasks"
    sections = (_section(comparison, titled=len(found) > 1) for comparison in found)
    return page(f"{runs:,} run{'s' * (runs > 1)} on {tasks}", METHOD, "\n".join(sections))


def interval(found: Estimate | None) -> str:
    if found is None:
        return ""
    ends = "" if found.low is None else f" ({found.low:.4g} to {found.high:.4g})"
    return f"{found.value:.4g}{ends}"


def _section(comparison: Comparison, titled: bool) -> str:
    settings = comparison.settings
    keys = {setting.letter: _key(index, setting) for index, setting in enumerate(settings)}
    flags = list(comparison.flags())
    if len(settings) > MOST_CURVES:
        flags.append(f"The charts show only the first {MOST_CURVES} settings.")
    drawn = settings[:MOST_CURVES]
    paths = (
        f"<li>{keys[s.letter]} {escape(str(run.path))}</li>" for s in settings for run in s.runs
    )
    parts = (
        f"<h2>{escape(comparison.task)}</h2>" if titled else "",
        *(f'<p class="flag">{escape(flag)}</p>' for flag in flags),
        _scores(settings, keys),
        _curves("Return", drawn, interquartile_mean, "return"),
        _curves("Cost", drawn, mean, "cost"),
        _curves("Held-out action error", drawn, interquartile_mean, "validation/action_error"),
        _finals(drawn),
        _options(comparison, keys),
        f"<details><summary>Run folders</summary><ul>{''.join(paths)}</ul></details>",
    )
    return "\n".join(filter(None, parts))


def _key(index: int, setting: Setting) -> str:
    return f'<span class="key" style="background: {_colour(index)}">{setting.letter}</span>'


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    """Of markup, without the columns that are empty."""
    columns = [column for column in zip(headings, *rows, strict=True) if any(column[1:])]
    first, *others = zip(*columns, strict=True)
    lines = ["".join(f"<th>{cell}</th>" for cell in first)]
    lines += ("".join(f"<td>{cell}</td>" for cell in row) for row in others)
    return f'<div class="wide"><table><tr>{"</tr><tr>".join(lines)}</tr></table></div>'


def _scores(settings: list[Setting], keys: dict[str, str]) -> str:
    def row(setting: Setting) -> list[str]:
        limit, cost, verdict = setting.config["cost_limit"], setting.cost, ""
        if limit is not None and cost is not None:
            side = "within" if cost.value <= limit else "over"
            kept = f"{setting.seeds_within_limit} of {len(setting.finals('cost'))} seeds keep it"
            verdict = f'<span class="{side}">{side} {limit:g}</span>; {kept}'
        return [
            f"{keys[setting.letter]} {escape(setting.name)}",
            escape(setting.config["preset"]),
            str(len(setting.runs)),
            f"{setting.config['steps']:,}",
            interval(setting.score),
            interval(cost),
            verdict,
        ]

    headings = ["Setting", "Preset", "Seeds", "Steps", "Final return", "Final cost", "Limit"]
    return _table(headings, map(row, settings))


def _options(comparison: Comparison, keys: dict[str, str]) -> str:
    configs = [setting.config for setting in comparison.settings]
    rows = [
        [escape(name), *(escape(as_text(c[name])) if name in c else "&ndash;" for c in configs)]
        for name in comparison.differing
    ]
    return "<h3>Options that differ</h3>" + _table(["Option", *keys.values()], rows) if rows else ""


def _curves(caption: str, settings: list[Setting], statistic: Statistic, what: str) -> str:
    curves = [s.curves(what if "/" in what else s.metric(what)) for s in settings]
    if not any(curves):
        return ""
    axes = new_axes((10, 3.6))
    for index, (setting, own) in enumerate(zip(settings, curves, strict=True)):
        if own:
            steps, middle, low, high = _band(own, statistic)
            line = {"color": _colour(index), "linestyle": DASHES[index // len(COLOURS)]}
            axes.plot(
                steps, middle, marker="o" if len(steps) == 1 else None, label=setting.letter, **line
            )
            axes.fill_between(steps, low, high, color=_colour(index), alpha=0.15, linewidth=0)
    limits = {setting.config["cost_limit"] for setting in settings} - {None}
    for limit in limits if what == "cost" else ():
        draw_limit(axes, limit)
    lines = {line.get_label(): line for line in axes.lines}
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 0.97), "borderaxespad": 0}
    axes.legend(lines.values(), lines, frameon=False, ncols=13, columnspacing=1, **place)
    axes.figure.subplots_adjust(top=0.92 if len(lines) <= 13 else 0.85)
    collects = {"n_envs" in setting.config for setting in settings}
    over_steps(
        axes,
        "steps"
        if len(collects) > 1
        else "environment steps"
        if any(collects)
        else "gradient steps",
    )
    return figure(caption, axes)


def _band(curves: list[np.ndarray], statistic: Statistic) -> np.ndarray:
    """Steps, middles, lows and highs. A point counts the seeds whose curves reach over it."""
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, MOST_POINTS).round().astype(int))]
    values = np.array([np.interp(steps, x, y, left=np.nan, right=np.nan) for x, y in curves])
    found = [estimate(statistic, x[~np.isnan(x)], RESAMPLES) for x in values.T]
    return np.array([steps, *np.array(found, float).T])


def _finals(settings: list[Setting]) -> str:
    scored = [(index, s, s.score) for index, s in enumerate(settings) if s.score is not None]
    if sum(len(setting.runs) for _, setting, _ in scored) < 2:
        return ""
    axes = new_axes((10, 0.8 + 0.35 * len(scored)))
    axes.use_sticky_edges = False  # or a seed at a bar's end is cut in half
    for row, (index, setting, score) in enumerate(scored):
        colour, finals = _colour(index), setting.finals("return")
        if score.low is not None:
            axes.barh(row, score.high - score.low, 0.6, score.low, color=colour, alpha=0.25)  # type: ignore[operator]
        axes.vlines(score.value, row - 0.3, row + 0.3, colour, linewidth=2.5)
        axes.plot(finals, np.full(len(finals), row), "o", color=colour, markersize=4, alpha=0.7)
    axes.set_yticks(range(len(scored)), [setting.letter for _, setting, _ in scored])
    axes.set(ylim=(len(scored) - 0.5, -0.5), xlabel="return")
    return figure("Final return: the interquartile mean, its interval, and each seed", axes)
