"""What `sweep` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from canter.experiments.grid import as_text
from canter.experiments.job import Status
from canter.system.display import readable


@dataclass(frozen=True)
class SweepRun:
    """`options` are its values from the grid. The means are those of its last policy."""

    name: str
    algo: str
    seed: int
    options: dict[str, Any]
    path: Path | None
    status: Status
    steps: int | None
    return_mean: float | None
    cost_mean: float | None
    error: str | None


@dataclass(frozen=True)
class Sweep:
    """This is what a sweep did.

    Attributes:
        runs: One for each algorithm, point of the grid and seed, in that order.
        path: The folder that holds the run folders, or None.
    """

    runs: list[SweepRun]
    path: Path | None

    @property
    def failed(self) -> list[SweepRun]:
        return [run for run in self.runs if run.status == "failed"]

    @property
    def interrupted(self) -> bool:
        return any(run.status in ("waiting", "interrupted") for run in self.runs)

    @property
    def summary(self) -> list[dict[str, Any]]:
        """Summarise each algorithm and point of the grid, over the seeds that finished."""
        groups: dict[tuple[str, str], list[SweepRun]] = {}
        for run in self.runs:
            groups.setdefault((run.algo, as_text(run.options)), []).append(run)
        return [_over_seeds(runs) for runs in groups.values()]

    def __str__(self) -> str:
        rows = [["Setting", "Finished", "Median return", "Lowest", "Highest", "Mean cost"]]
        for entry in self.summary:
            setting = [entry["algo"], *(f"{k}={as_text(v)}" for k, v in entry["options"].items())]
            numbers = (entry[k] for k in ("return_median", "return_min", "return_max", "cost_mean"))
            cells = ("" if x is None else readable(x) for x in numbers)
            rows.append([" ".join(setting), f"{entry['finished']} of {entry['seeds']}", *cells])
        columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
        first, *others = ([(cell, max(map(len, column))) for cell in column] for column in columns)
        lines = zip(
            [cell.ljust(width) for cell, width in first],
            *([cell.rjust(width) for cell, width in column] for column in others),
            strict=True,
        )
        return "\n".join("  ".join(line).rstrip() for line in lines)


def _over_seeds(runs: list[SweepRun]) -> dict[str, Any]:
    returns = [run.return_mean for run in runs if run.return_mean is not None]
    costs = [run.cost_mean for run in runs if run.cost_mean is not None]
    measures: dict[str, Any] = {"median": np.median, "mean": np.mean, "min": min, "max": max}
    return {
        "algo": runs[0].algo,
        "options": runs[0].options,
        "seeds": len(runs),
        "finished": sum(run.status == "finished" for run in runs),
        **{
            f"return_{name}": float(of(returns)) if returns else None
            for name, of in measures.items()
        },
        "cost_mean": float(np.mean(costs)) if costs else None,
    }
