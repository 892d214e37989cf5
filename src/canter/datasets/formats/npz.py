"""NumPy archives: those of OmniSafe and Stable-Baselines, and any with usual names."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from canter.core.errors import DataError
from canter.datasets.ingest.raw_data import RawData, check_size, side_by_side
from canter.datasets.ingest.roles import Columns, assign, unused

_OMNISAFE = {"obs", "action", "reward", "cost", "next_obs", "done"}
_STABLE_BASELINES = {"obs", "actions", "rewards", "episode_starts"}


@contextmanager
def read(path: Path, columns: Columns) -> Iterator[RawData]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            names, sizes = archive.files, {e.filename: e.file_size for e in archive.zip.infolist()}
            if not any(name.endswith(".npy") for name in sizes):
                raise DataError("it is a zip file, but no npz. Unpack it, or save it as CSV.")
            roles = assign(names, columns)
            check_size(sum(sizes.get(f"{name}.npy", 0) for some in roles.values() for name in some))
            arrays = {
                role: side_by_side(role, [_array(archive, name) for name in taken])
                for role, taken in roles.items()
            }
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DataError(f"it is cut off or damaged: {error}.") from error
    found = RawData("npz", arrays, unused=unused(names, roles))
    if set(names) >= _STABLE_BASELINES:
        found.format = "Stable-Baselines npz"
    if set(names) >= _OMNISAFE and arrays["rewards"].ndim == 2:
        found.format, found.action_scale = "OmniSafe npz", "unit"
    yield found


def _array(archive: np.lib.npyio.NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except (ValueError, MemoryError) as error:
        if "pickle" not in str(error):
            raise DataError(f"its {name!r} is cut off or damaged: {error}.") from error
        raise DataError(
            f"its {name!r} is pickled, and opening that can run any code. Save it as an array of "
            "numbers."
        ) from None
