"""Finding run folders, and reading what a report needs of them. They may be in training."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from canter.core.errors import StorageError
from canter.runs import folder
from canter.runs.migration.format_1 import upgraded_config
from canter.system.files import reading
from canter.system.keywords import storable

MOST_RUNS = 10_000
LARGEST_METRICS_BYTES = 10**9
DRAWN = "eval/return", "train/return", "eval/cost", "train/cost", "validation/action_error"


class _Needed(BaseModel, strict=True, allow_inf_nan=False, defer_build=True):
    algo: str
    env: str | None
    data: str | None
    preset: str
    seed: int
    steps: int
    cost_limit: float | None


@dataclass(frozen=True)
class StoredRun:
    path: Path
    config: dict[str, Any]
    steps: int
    curves: dict[str, np.ndarray]  # by metric: its steps, and its values


def find_runs(paths: Iterable[Path]) -> list[StoredRun]:
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise StorageError(f"There is no folder {path}.")
        with reading(path, "folder"):
            inner = (file.parent for file in path.rglob(folder.METRICS))
            runs = sorted(islice((x for x in inner if (x / folder.CONFIG).exists()), MOST_RUNS + 1))
        if not runs:
            raise StorageError(
                f"{path} holds no run: no folder with a {folder.CONFIG} and a {folder.METRICS}."
            )
        found |= {run.resolve(): run for run in runs}
    if len(found) > MOST_RUNS:
        raise StorageError(f"A report has at most {MOST_RUNS:,} runs. Name fewer folders.")
    return [*map(_read, found.values())]


def _read(path: Path) -> StoredRun:
    config = folder.read_config(path)
    with reading(path / folder.CONFIG, "config"):
        _Needed.model_validate(config)
        config = upgraded_config(config)
        config["env_kwargs"] = storable(config.get("env_kwargs"))  # format 1 held credentials
        config |= {f"{name} digest": x for name, x in config.pop("digests", {}).items()}
    points: dict[str, list[tuple[float, float]]] = {name: [] for name in DRAWN}
    file, steps = path / folder.METRICS, 0
    with reading(file, "file of metrics"), file.open("rb") as lines:
        if file.stat().st_size > LARGEST_METRICS_BYTES:
            raise ValueError(f"it has more than {LARGEST_METRICS_BYTES:,} bytes")
        for number, line in enumerate(lines, 1):
            try:
                row = json.loads(line) if line.strip() else {"step": steps}
            except ValueError:
                if line.endswith(b"\n"):
                    raise ValueError(f"line {number:,} is not JSON") from None
                break  # it is being written, or a kill cut it short
            steps = int(row["step"])
            for name in points.keys() & row.keys():
                points[name].append((float(steps), float(row[name])))
        curves = {name: np.asarray_chkfinite(own).T for name, own in points.items() if own}
    return StoredRun(path, config, steps, curves)
