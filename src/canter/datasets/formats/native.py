"""Canter's format: the fields of `Transitions` in one safetensors file. See docs/data.md."""

from pathlib import Path
from typing import Any

import numpy as np

from canter.core.arrays import arrays_in
from canter.core.spaces import assemble, from_json, leaves, to_json
from canter.datasets.alignment import Names
from canter.datasets.ingest.building import check_finite
from canter.datasets.ingest.raw_data import RawData, check_size
from canter.datasets.transitions import Spaces, Transitions
from canter.system.files import read_arrays, read_header, reading, write_arrays

NAME, KIND = "Canter", "data set"
_TREES = {"observations": "observation", "actions": "action"}  # and the field of their space


def write(
    path: Path, steps: Transitions, spaces: Spaces, notes: tuple[str, ...], columns: Names
) -> None:
    arrays = {k: x for k, x in steps._asdict().items() if x is not None and k not in _TREES}
    for name in _TREES:
        arrays |= {f"{name}.{i}": x for i, (_, x) in enumerate(arrays_in(getattr(steps, name)))}
    header = spaces._asdict() | {name: to_json(getattr(spaces, name)) for name in _TREES.values()}
    write_arrays(path, KIND, header | {"notes": notes, "columns": columns}, arrays)


def read(path: Path) -> tuple[Transitions, Spaces, RawData]:
    header = read_header(path, KIND)
    check_size(path.stat().st_size)
    arrays = read_arrays(path, KIND)
    with reading(path, KIND):
        header |= {name: from_json(header[name]) for name in _TREES.values()}
        spaces = Spaces(*(header[name] for name in Spaces._fields))
        fields: dict[str, Any] = {"masks": None, "costs": None} | arrays
        for name, space in _TREES.items():
            parts = (arrays[f"{name}.{i}"] for i in range(len(leaves(header[space]))))
            fields[name] = assemble(header[space], parts)
        steps = Transitions(*(fields[name] for name in Transitions._fields))
        _check(steps, spaces)
        columns = {role: [*map(str, names)] for role, names in header.get("columns", {}).items()}
        return steps, spaces, RawData(NAME, {}, columns=columns, notes=[*map(str, header["notes"])])


def _check(steps: Transitions, spaces: Spaces) -> None:
    """Compiled code trusts these indices and shapes."""
    seen = {len(x) for _, x in arrays_in(steps[:2])}
    rows, episodes = ({len(x) for _, x in arrays_in(part)} for part in (steps[2:9], steps[9:]))
    if len(seen) > 1 or len(rows) > 1 or episodes != {len(steps.lasts)}:
        raise ValueError("its arrays differ in length")
    if steps.lasts[-1] != len(steps.at) - 1:
        raise ValueError("its last episode has no end")
    for index in (steps.at, steps.next_at):
        if index.dtype != np.int32 or index.min() < 0 or index.max() >= max(seen):
            raise ValueError("its steps point outside its observations")
    for name, space in _TREES.items():
        shapes = [x.shape[1:] for _, x in arrays_in(getattr(steps, name))]
        if shapes != [leaf.shape for _, leaf in leaves(getattr(spaces, space))]:
            raise ValueError(f"its {name} do not fit their space")
    for name in ("observations", "actions", "rewards", "costs"):
        check_finite(name, getattr(steps, name))
