"""The tables of the defaults' scores in docs/results.md, from the runs that are stored."""

from collections import defaultdict
from statistics import mean
from typing import Any

from common.publishing import number, publish, table
from scipy.stats import trim_mean

from suite.runs import CANTER, MAIN, SB3, SB3_NORMALIZED, TABLES, Run
from suite.tasks import HELD_OUT, TASKS

COST_TOLERANCE = 1.1  # times the limit; a run that costs more closes none of the gap

Results = dict[str, Any]


def gap_closed(run: Run, results: Results) -> float:
    """From random play (0) to the script (1)."""
    result, limit = results["runs"][run.key], TASKS[run.task].cost_limit
    low, high = (results["yardsticks"][run.task][who]["return"] for who in ("random", "script"))
    if limit is not None and result["cost"] > COST_TOLERANCE * limit:
        return 0.0
    return (result["return"] - low) / (high - low)


def percent(share: float) -> str:
    return f"{number(100 * share)}%"


def _grouped(runs: list[Run], results: Results) -> dict[tuple[str, str, str], list[Run]]:
    groups = defaultdict(list)
    for run in (run for run in runs if run.key in results["runs"]):
        groups[run.algo, run.library, run.task].append(run)
    return groups


def headline(results: Results) -> str:
    def cell(algo: str, library: str) -> str:
        planned = [
            r
            for r in TABLES["held-out"] + TABLES["peers"]
            if (r.algo, r.library) == (algo, library)
        ]
        gaps = [gap_closed(run, results) for run in planned if run.key in results["runs"]]
        if not gaps:
            return "not run" if planned else ""
        part = "" if len(gaps) == len(planned) else f", {len(gaps)} of {len(planned)} runs"
        return f"**{percent(trim_mean(gaps, 0.25))}** ({percent(min(gaps))}{part})"

    rows = [
        [f"`{algo}`", number(steps), *(cell(algo, who) for who in (CANTER, SB3, SB3_NORMALIZED))]
        for algo, (steps, _) in MAIN.items()
    ]
    return table(["Algorithm", "Steps", "Canter", "SB3", "SB3 with `VecNormalize`"], rows)


def by_task(runs: list[Run], results: Results) -> str:
    """One row for each algorithm and library, with every seed of every task."""

    def seed(run: Run) -> str:
        limited = TASKS[run.task].cost_limit is not None
        cost = f" at a cost of {results['runs'][run.key]['cost']:,.4g}" if limited else ""
        return percent(gap_closed(run, results)) + cost

    cells = defaultdict(list)
    for (algo, library, task), own in _grouped(runs, results).items():
        cells[algo, library, own[0].steps // TASKS[task].multiple].append(
            f"{task}: {', '.join(map(seed, own))}"
        )
    rows = [
        [
            f"`{algo}`" + ("" if library == CANTER else f", {library}"),
            number(steps),
            "<br>".join(own),
        ]
        for (algo, library, steps), own in cells.items()
    ]
    shown = table(["Algorithm", "Steps", "Gap closed, by seed"], rows) if rows else ""
    return (shown + _missing(runs, results)).strip()


def long_runs(results: Results) -> str:
    rows = []
    for (algo, _, _), own in _grouped(TABLES["long"], results).items():
        found = [results["runs"][run.key] for run in own]
        returns = ", ".join(number(result["return"]) for result in found)
        rows.append([f"`{algo}`", returns, number(mean(result["seconds"] for result in found))])
    shown = table(["Algorithm", "Return, by seed", "Seconds"], rows) if rows else ""
    return (shown + _missing(TABLES["long"], results)).strip()


def _missing(runs: list[Run], results: Results) -> str:
    scored = {run.algo for run in runs if run.key in results["runs"]}
    unscored = dict.fromkeys(f"`{run.algo}`" for run in runs if run.algo not in scored)
    return f"\n\nNot run: {', '.join(unscored)}." if unscored else ""


def tasks(results: Results) -> str:
    def played(name: str, who: str) -> str:
        result = results["yardsticks"][name][who]
        cost = f", cost {number(result['cost'], 1)}" if TASKS[name].cost_limit else ""
        return number(result["return"], 2 * (abs(result["return"]) < 100)) + cost

    rows = [
        [
            name + (f" (×{task.multiple})" if task.multiple > 1 else ""),
            task.about + (f"; a cost limit of {task.cost_limit:,g}" if task.cost_limit else ""),
            "hybrid" if task.form == "hybrid" else "continuous" if task.continuous else "discrete",
            "held out" if name in HELD_OUT else "tuned on",
            played(name, "random"),
            played(name, "script"),
        ]
        for name, task in TASKS.items()
    ]
    return table(["Task", "What it is", "Actions", "Use", "Random", "Script"], rows)


def write_tables(results: Results) -> None:
    sections = {
        "headline": headline(results),
        "tasks": tasks(results),
        "held-out": by_task(TABLES["held-out"] + TABLES["peers"], results),
        "tuning": by_task(TABLES["tuning"], results),
        "others": by_task(TABLES["others"], results),
        "long": long_runs(results),
    }
    for section, text in sections.items():
        publish("results.md", section, text)
