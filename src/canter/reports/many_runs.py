"""The page that compares many runs. Users' text stays out of the charts, which use letters."""

from typing import Any

import numpy as np

from canter.reports.bootstrap import Statistic, estimate, interquartile_mean
from canter.reports.charts import Chart, as_chart, draw_limit, new_axes, over_steps
from canter.reports.comparing import Comparison, Setting
from canter.reports.page import render_page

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
    title = f"{runs:,} run{'s' * (runs > 1)} on {tasks}"
    return render_page("many_runs.html", title, METHOD, sections=[*map(_section, found)])


def _section(comparison: Comparison) -> tuple:
    settings, flags = comparison.settings, list(comparison.flags())
    if len(settings) > MOST_CURVES:
        flags.append(f"The charts show only the first {MOST_CURVES} settings.")
    drawn = settings[:MOST_CURVES]
    charts = (
        _curves("Return", drawn, interquartile_mean, "return"),
        _curves("Cost", drawn, np.mean, "cost"),
        _curves("Held-out action error", drawn, interquartile_mean, "validation/action_error"),
        _finals(drawn),
    )
    colours = {setting.letter: _colour(index) for index, setting in enumerate(settings)}
    return comparison, flags, colours, charts


def _colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def _curves(caption: str, settings: list[Setting], statistic: Statistic, what: str) -> Chart | None:
    curves = [s.curves(what if "/" in what else s.metric(what)) for s in settings]
    if not any(curves):
        return None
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
    unit = "environment steps" if any(collects) else "gradient steps"
    over_steps(axes, "steps" if len(collects) > 1 else unit)
    return as_chart(caption, axes)


def _band(curves: list[np.ndarray], statistic: Statistic) -> np.ndarray:
    """Return steps, middles, lows and highs.

    A point counts the seeds whose curves reach over it.
    """
    steps = np.unique(np.concatenate([own for own, _ in curves]))
    steps = steps[np.unique(np.linspace(0, len(steps) - 1, MOST_POINTS).round().astype(int))]
    values = np.array([np.interp(steps, x, y, left=np.nan, right=np.nan) for x, y in curves])
    found = [estimate(statistic, x[~np.isnan(x)], RESAMPLES) for x in values.T]
    return np.array([steps, *np.array(found, float).T])


def _finals(settings: list[Setting]) -> Chart | None:
    scored = [(index, s, s.score) for index, s in enumerate(settings) if s.score is not None]
    if sum(len(setting.runs) for _, setting, _ in scored) < 2:
        return None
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
    return as_chart("Final return: the interquartile mean, its interval, and each seed", axes)
