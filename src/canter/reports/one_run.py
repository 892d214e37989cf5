"""report.html: a run's learning curves and options, on one page that needs no other file."""

from functools import partial
from typing import Any

import numpy as np

from canter.reports.charts import Chart, as_chart, draw_limit, new_axes, over_steps
from canter.reports.page import render_page
from canter.runs import limits, result
from canter.runs.changes import as_sentence, since_last_change
from canter.runs.diagnosis import diagnose
from canter.runs.metrics import Row
from canter.system.display import readable

MOST_POINTS = 500
_NOT_OPTIONS = "format", "versions", "digests", "changes"


def render(config: dict[str, Any], rows: list[Row], steps: int, updates: int) -> str:
    facts = [f"{steps:,} steps", f"{updates:,} updates", f"{config['backend']} backend"]
    # Only a run that collects has copies of its environment.
    offline = "n_envs" not in config
    if offline:
        facts = [f"{updates:,} gradient steps"]
    if config["bounds"]:
        facts.insert(0, f"bounds {config['bounds']}")
    limit = config["cost_limit"]
    evaluated = [row for row in since_last_change(config, rows) if "eval/return" in row]
    if evaluated:
        allowed = [r for r in evaluated if limit is None or r.get("eval/cost", 0) <= limit]
        best = readable(max(row["eval/return"] for row in allowed)) if allowed else "none"
        best = f"best {best}" if limit is None else f"best within the limit: {best}"
        facts.insert(0, f"Last evaluation {readable(evaluated[-1]['eval/return'])} ({best})")

    names = dict.fromkeys(name for row in rows for name in row)
    chart = partial(_figure, rows, "gradient steps" if offline else "environment steps")
    random = next((row["random/return"] for row in rows[::-1] if "random/return" in row), None)
    large = [chart("Return", ["train/return", "eval/return"], (10, 3.4), random=random)]
    costs, small = ["train/cost", "eval/cost"], []
    if limit is None:
        small.append(chart("Cost", costs))
    else:
        large.append(chart("Cost", costs, (10, 2.6), limit))
    if "eval/value" in names:
        small.append(chart("Discounted return", ["eval/value", "eval/discounted_return"]))
    small.append(chart("Length", ["train/length", "eval/length"]))
    for name in names:
        varies = len({row[name] for row in rows if name in row}) > 1
        drawn = name in ("step", "updates") or name.startswith(("train/", "eval/", "random/"))
        if not drawn and (varies or name.startswith("validation/")):
            small.append(chart(name, [name]))
    cost = None if limit is None else limits.last_cost(rows)
    return render_page(
        "one_run.html",
        result.title(config),
        " · ".join(facts),
        changes=map(as_sentence, config["changes"]),
        warnings=diagnose(config, rows),
        verdict=cost is not None and limits.verdict(cost, limit),
        is_within=cost is not None and cost <= limit,
        is_online=not offline,
        large_charts=large,
        small_charts=small,
        options={name: value for name, value in config.items() if name not in _NOT_OPTIONS},
        versions=", ".join(f"{name} {number}" for name, number in config["versions"].items()),
    )


def _figure(
    rows: list[Row],
    unit: str,
    caption: str,
    names: list[str],
    inches: tuple[float, float] = (4, 2.4),
    limit: float | None = None,
    random: float | None = None,
) -> Chart | None:
    curves = {name: [(row["step"], row[name]) for row in rows if name in row] for name in names}
    if not any(curves.values()):
        return None
    axes = new_axes(inches)
    for name, points in curves.items():
        if points:
            parts = np.array_split(np.array(points, float), min(len(points), MOST_POINTS))
            x, y = np.array([part.mean(0) for part in parts]).T
            scored = name.startswith("eval/") and name != "eval/value"
            axes.plot(
                x,
                y,
                color="#d9480f" if scored else "#1c6dd0",
                marker="o" if len(x) == 1 or (scored and len(x) <= 50) else None,
                markersize=4,
                linewidth=1.5,
                label="evaluation"
                if scored
                else "the critic's estimate"
                if name == "eval/value"
                else "training",
            )
    if limit is not None:
        draw_limit(axes, limit)
    if random is not None:
        axes.axhline(random, color="#868e96", linestyle=":", linewidth=1.5, label="random play")
    if len(names) > 1:
        axes.legend(frameon=False)
    over_steps(axes, unit)
    return as_chart(caption, axes)
