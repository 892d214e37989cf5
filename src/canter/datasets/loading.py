"""`load_dataset`. A file's format is told from its contents, and no code from it runs."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from canter.core.errors import DataError
from canter.datasets.dataset import Dataset, Reading, about
from canter.datasets.formats import hdf5, minari, native, npz, table
from canter.datasets.ingest.endings import Endings
from canter.datasets.ingest.raw_data import RawData
from canter.datasets.ingest.roles import Columns
from canter.datasets.transitions import ActionScale
from canter.system.paths import as_path

Reader = Callable[[Path, Columns], AbstractContextManager[RawData]]

_BY_FIRST_BYTES: dict[bytes, Reader] = {
    b"\x89HDF": hdf5.read,
    b"PK": npz.read,
    b"PAR1": table.read_parquet,
}


def load_dataset(
    source: str | os.PathLike[str],
    *,
    columns: Columns = None,
    action_space: Any = None,
    observation_space: Any = None,
    endings: Endings = None,
    action_scale: ActionScale | None = None,
    download: bool = False,
) -> Dataset:
    """Read logged episodes. What has to be assumed is given as a warning, and kept in `.notes`.

    Args:
        source: A Minari id or folder, or a file: Canter's own, HDF5 of D4RL, DSRL or d3rlpy, npz
            of OmniSafe or Stable-Baselines, CSV or Parquet.
        columns: Names that are not the usual ones, such as `{"observations": ["x", "y"]}`.
        action_space: A Gymnasium space, a number of choices, or `(low, high)`. Training takes the
            environment's; without either, it is the smallest that holds the data.
        observation_space: A Gymnasium space.
        endings: Where the file does not tell: "terminated", "truncated", or the time limit.
        action_scale: "env" for actions in the environment's units, or "unit" for −1 to 1.
        download: Fetch a Minari id that is not on this computer.
    """
    reading = Reading(
        endings=endings,
        action_scale=action_scale,
        action_space=action_space,
        observation_space=observation_space,
    )
    path = as_path(source)
    with about(f"Cannot read {source}"):
        try:
            dataset = _read(path, Path(source).as_posix(), columns, reading, download)
        except OSError as error:
            raise DataError(f"{error.strerror or error}.") from error
    return dataset if dataset.raw.format == native.NAME else dataset._warn_of_notes(path.name)


def _read(path: Path, name: str, columns: Columns, reading: Reading, download: bool) -> Dataset:
    if not path.exists() and minari.is_id(name):
        path = minari.locate(name, download)
    if path.is_dir() or minari.is_part(path):
        return Dataset.from_raw(minari.read(path, columns), reading)
    with path.open("rb") as file:
        head = file.read(9)
    if head[4:] == b"\0\0\0\0{":  # safetensors: the header's length, and then the header
        if columns or reading.endings or reading.action_scale:
            raise DataError("Canter's format has no use for columns, endings or action_scale.")
        return Dataset._in_spaces(*native.read(path), reading)
    if head.startswith(b"\x80"):
        raise DataError(
            "it is a pickle, and opening one can run any code. If you trust it, load it yourself "
            "and pass the arrays to Dataset.from_arrays."
        )
    known = (reader for start, reader in _BY_FIRST_BYTES.items() if head.startswith(start))
    with next(known, table.read_csv)(path, columns) as found:
        return Dataset.from_raw(found, reading)
