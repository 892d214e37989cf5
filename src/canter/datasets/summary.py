"""What `canter data` tells of a data set."""

from typing import Any

import numpy as np
from gymnasium import spaces

from canter.core.arrays import arrays_in
from canter.core.spaces import label
from canter.datasets.dataset import Dataset
from canter.datasets.ingest.roles import listed
from canter.datasets.transitions import Transitions

SAMPLE = 100_000  # rows that the look for outliers rests on
OUTLYING = 1000  # times the spread of the middle 98%


def summarize(dataset: Dataset) -> dict[str, Any]:
    def spread(values: np.ndarray) -> dict[str, float]:
        return {name: float(getattr(values, name)()) for name in ("mean", "std", "min", "max")}

    own = dataset.spaces
    return {
        "format": dataset.raw.format,
        "n_transitions": dataset.n_transitions,
        "n_episodes": dataset.n_episodes,
        "n_terminal": dataset.n_terminal,
        "n_dropped": int(dataset.lengths.sum()) - dataset.n_transitions,
        "observation_space": " ".join(str(own.observation).split()),
        "observation_space_inferred": own.observations_inferred,
        "action_space": " ".join(str(own.action).split()),
        "action_space_inferred": own.actions_inferred,
        "masked": dataset.transitions.masks is not None,
        "return": spread(dataset.returns),
        "cost": spread(dataset.costs) if dataset.reports_cost else None,
        "length": spread(dataset.lengths),
        "columns": dataset.columns,
        "unused": dataset.raw.unused,
        "notes": list(dataset.notes),
        "suspicious": [*_of_episodes(dataset), *_of_values(dataset)],
    }


def _of_episodes(dataset: Dataset) -> list[str]:
    steps, limit, found = dataset.transitions, dataset.raw.time_limit, []
    follows, ends = steps.next_at[:-1] == steps.at[1:], (steps.terminated | steps.truncated)[:-1]
    if jumps := int((~follows & ~ends).sum()):
        found.append(
            f"At {jumps:,} steps within episodes, the next observation is not that of the next "
            "row. If the rows are shuffled, the returns and lengths mean nothing."
        )
    if joined := int((follows & steps.truncated[:-1]).sum()):
        found.append(
            f"At {joined:,} time limits, the next observation is the next episode's first. If it "
            "was logged after the reset, values there bootstrap from the wrong state."
        )
    if limit and (longer := int((dataset.lengths > limit).sum())):
        found.append(f"{longer:,} episodes run past the declared time limit of {limit:,} steps.")
    if copies := _repeated_episodes(steps):
        found.append(f"{copies:,} episodes repeat another's start, length, return and end.")
    return found


def _repeated_episodes(steps: Transitions) -> int:
    """Look for repeats among real-valued observations alone, where they are no coincidence."""
    first = arrays_in(steps.observations)[0][1]
    if first.dtype.kind != "f":
        return 0
    edges = (
        first[steps.at[rows]].reshape(len(rows), -1)[:, :8] for rows in (steps.firsts, steps.lasts)
    )
    marks = np.column_stack([steps.returns, steps.lengths, *edges])
    return len(marks) - len(np.unique(marks, axis=0))


def _of_values(dataset: Dataset) -> list[str]:
    steps, space, found = dataset.transitions, dataset.action_space, []
    for name in ("observations", "actions", "rewards", "costs"):
        for path, array in arrays_in(getattr(steps, name)):
            if array.ndim <= 2 and array.dtype != bool:
                found += _of_columns(label(name, path), array.reshape(len(array), -1))
    if steps.costs is not None and steps.costs.min() < 0:
        found.append(f"Costs go down to {steps.costs.min():g}, which offsets other steps' costs.")
    if isinstance(space, spaces.Discrete):
        never = np.setdiff1d(space.start + np.arange(space.n), steps.actions)
        found += [f"These actions never occur: {listed(map(str, never))}."] if len(never) else []
    return found


def _of_columns(name: str, columns: np.ndarray) -> list[str]:
    def which(flags: np.ndarray) -> str:
        places = listed(map(str, np.flatnonzero(flags)))
        return f"The {name}" + ("" if len(flags) == 1 else f" in dimension {places}")

    lowest, highest = columns.min(0).astype(float), columns.max(0).astype(float)
    low, high = np.quantile(columns[:: len(columns) // SAMPLE + 1], [0.01, 0.99], axis=0)
    wild = (high > low) & (highest - lowest > OUTLYING * (high - low))
    found = [f"{which(lowest == highest)} never change."] if (lowest == highest).any() else []
    if wild.any():
        extreme = max(lowest[wild].min(), highest[wild].max(), key=abs)
        found.append(f"{which(wild)} have outliers such as {extreme:g}, far beyond all the rest.")
    return found
