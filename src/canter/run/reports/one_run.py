"""report.html: a run's learning curves and options, on one page that needs no other file."""

from functools import partial
from html import escape
from typing import Any

import numpy as np

from canter.run import limits, result
from canter.run.changes import as_sentence, since_last_change
from canter.run.diagnosis import diagnose
from canter.run.metrics import Row
from canter.run.reports.page import as_text, draw_limit, figure, new_axes, over_steps, page

MOST_POINTS = 500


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
        best = f"{max(row['eval/return'] for row in allowed):.4g}" if allowed else "none"
        best = f"best {best}" if limit is None else f"best within the limit: {best}"
        facts.insert(0, f"Last evaluation {evaluated[-1]['eval/return']:.4g} ({best})")

    names = dict.fromkeys(name for row in rows for name in row)
    chart = partial(_figure, rows, "gradient steps" if offline else "environment steps")
    random = next((row["random/return"] for row in rows[::-1] if "random/return" in row), None)
    main = chart("Return", ["train/return", "eval/return"], (10, 3.4), random=random)
    costs, small = ["train/cost", "eval/cost"], []
    if limit is None:
        small.append(chart("Cost", costs))
    else:
        main += chart("Cost", costs, (10, 2.6), limit)
    if "eval/value" in names:
        small.append(chart("Discounted return", ["eval/value", "eval/discounted_return"]))
    small.append(chart("Length", ["train/length", "eval/length"]))
    for name in names:
        varies = len({row[name] for row in rows if name in row}) > 1
        drawn = name in ("step", "updates") or name.startswith(("train/", "eval/", "random/"))
        if not drawn and (varies or name.startswith("validation/")):
            small.append(chart(name, [name]))
    options = "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(as_text(value))}</dd></div>"
        for name, value in config.items()
        if name not in ("format", "versions", "digests", "changes")
    )
    versions = ", ".join(f"{name} {number}" for name, number in config["versions"].items())
    body = (
        "".join(f"<p>{escape(as_sentence(change))}</p>" for change in config["changes"]),
        "".join(f'<p class="over">{escape(text)}</p>' for text in diagnose(config, rows)),
        _verdict(limit, rows) + (main or ("" if offline else "<p>No episode has ended yet.</p>")),
        f'<div class="charts">{"".join(small)}</div>',
        f'<h2>Options</h2><dl>{options}</dl><p class="summary">{escape(versions)}</p>',
    )
    return page(result.title(config), " · ".join(facts), "\n".join(body))


def _verdict(limit: float | None, rows: list[Row]) -> str:
    cost = limits.last_cost(rows)
    if limit is None or cost is None:
        return ""
    style = "within" if cost <= limit else "over"
    return f'<p class="{style}">The latest policy {limits.verdict(cost, limit)}.</p>'


def _figure(
    rows: list[Row],
    unit: str,
    caption: str,
    names: list[str],
    inches: tuple[float, float] = (4, 2.4),
    limit: float | None = None,
    random: float | None = None,
) -> str:
    curves = {name: [(row["step"], row[name]) for row in rows if name in row] for name in names}
    if not any(curves.values()):
        return ""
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
    return figure(caption, axes)
