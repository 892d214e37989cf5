"""`report`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from canter.core.errors import OptionError
from canter.reports.bootstrap import Estimate
from canter.reports.comparing import Comparison, Setting, comparisons
from canter.reports.finding import find_runs
from canter.reports.many_runs import render
from canter.runs.folder import REPORT_MARK
from canter.system.display import readable
from canter.system.files import check_replaceable, write_text
from canter.system.paths import as_path


@dataclass(frozen=True)
class Report:
    """This is many runs side by side. Printing it gives the scores, and a notebook shows the page.

    Attributes:
        summary: One entry for each task and setting.
        warnings: By task, what makes its comparison unfair or unsure.
        html: The page.
        path: Where it was written, or None.
    """

    summary: list[dict[str, Any]]
    warnings: dict[str, list[str]]
    html: str = field(repr=False)
    path: Path | None

    def __str__(self) -> str:
        lines = []
        for task, flags in self.warnings.items():
            entries = [entry for entry in self.summary if entry["task"] == task]
            width = max(len(entry["name"]) for entry in entries)
            lines += [task, *(f"  {_line(entry, width)}" for entry in entries)]
            lines += [f"  ! {flag}" for flag in flags]
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="{style}"></iframe>'


def report(
    *runs: Any, out: str | os.PathLike[str] | None = None, overwrite: bool = False
) -> Report:
    """Compare runs on one page that needs no other file.

    Args:
        *runs: Run folders, folders that hold some at any depth, or lists of either. A `Run` or a
            `Sweep` stands for its folder.
        out: The HTML file to write. Without it, nothing is written.
        overwrite: Replace `out` even if it is not a report.
    """
    listed = (x if isinstance(x, Iterable) and not isinstance(x, str) else [x] for x in runs)
    paths = [as_path(getattr(run, "path", run)) for some in listed for run in some]
    if not paths:
        raise OptionError("A report needs at least one folder of runs.")
    path = None if out is None else as_path(out)
    if path is not None:
        check_replaceable(path, "report", overwrite, REPORT_MARK.encode())
    found = comparisons(find_runs(paths))
    html = render(found)
    if path is not None:
        write_text(path, html)
    summary = [_entry(one, setting) for one in found for setting in one.settings]
    return Report(summary, {one.task: list(one.flags()) for one in found}, html, path)


def _entry(comparison: Comparison, setting: Setting) -> dict[str, Any]:
    config, nothing = setting.config, (None, None, None)
    return {
        "task": comparison.task,
        "letter": setting.letter,
        "name": setting.name,
        "algo": config["algo"],
        "preset": config["preset"],
        "options": {name: config[name] for name in comparison.differing if name in config},
        "seeds": [run.config["seed"] for run in setting.runs],
        "returns": setting.finals("return").tolist(),
        **dict(
            zip(("return_iqm", "return_low", "return_high"), setting.score or nothing, strict=True)
        ),
        **dict(zip(("cost_mean", "cost_low", "cost_high"), setting.cost or nothing, strict=True)),
        "cost_limit": config["cost_limit"],
        "seeds_within_limit": setting.seeds_within_limit,
    }


def _line(entry: dict[str, Any], width: int) -> str:
    count = len(entry["seeds"])
    parts = [entry["letter"], entry["name"].ljust(width), f"{count} seed{'s' * (count > 1)}"]
    for what, middle in (("return", "return_iqm"), ("cost", "cost_mean")):
        if entry[middle] is not None:
            found = Estimate(entry[middle], entry[f"{what}_low"], entry[f"{what}_high"])
            parts.append(f"{what} {found}")
    if entry["seeds_within_limit"] is not None:
        side = "within" if entry["cost_mean"] <= entry["cost_limit"] else "over"
        parts.append(f"{side} the limit of {readable(entry['cost_limit'], 6)}")
    return "  ".join(parts)
