"""Measure the memory and the time that five million transitions take to load, in each format.

It needs Linux, and about 4 GB in the temporary folder. It rewrites a table in docs/performance.md.
"""

import multiprocessing
import re
import tempfile
import time
import warnings
from pathlib import Path

import h5py
import minari  # noqa: F401 (imported before measuring, as are the others)
import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from common.publishing import machine, number, publish, table

from canter import Dataset, load_dataset

ROWS, EPISODE_STEPS = 5_000_000, 1000
SIZES = {"hopper": (11, 3), "pendulum": (3, 1)}  # of an observation and an action


def write_files(folder: Path, observed: int, acted: int) -> dict[str, int]:
    """By file name, the bytes that its numbers take as float32 and its flags as bytes."""
    generator = np.random.default_rng(0)
    seen = generator.standard_normal((ROWS // EPISODE_STEPS, EPISODE_STEPS + 1, observed), "f4")
    flat = {
        "observations": seen[:, :-1].reshape(ROWS, -1),
        "actions": generator.random((ROWS, acted), "f4"),
        "rewards": generator.random(ROWS, "f4"),
        "terminals": np.zeros(ROWS, bool),
        "timeouts": np.arange(1, ROWS + 1) % EPISODE_STEPS == 0,
    }
    whole = flat | {"next_observations": seen[:, 1:].reshape(ROWS, -1)}
    for name, arrays in {"HDF5": flat, "HDF5 with next observations": whole}.items():
        with h5py.File(folder / name, "w") as file:
            file.update(arrays)
    with (folder / "npz with next observations").open("wb") as file:
        np.savez(file, **whole)
    columns = {
        f"{name}_{index}" if array.ndim > 1 else name: column
        for name, array in flat.items()
        for index, column in enumerate(np.atleast_2d(array.T))
    }
    pyarrow.csv.write_csv(pa.table(columns), folder / "CSV")
    pyarrow.parquet.write_table(pa.table(columns), folder / "Parquet")
    dataset = Dataset.from_arrays(**whole)
    dataset.save(folder / "Canter")
    dataset.save(folder / "Minari-v0", format="minari")
    return {
        file.name: sum(x.nbytes for x in (whole if "next" in file.name else flat).values())
        for file in sorted(folder.iterdir())
    }


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def load(path: Path) -> tuple[int, float]:
    """In a new process: by how much its peak memory rises, and the seconds."""
    warnings.simplefilter("ignore")
    before, started = resident("VmRSS"), time.perf_counter()
    assert load_dataset(path).lengths.sum() == ROWS
    return resident("VmHWM") - before, time.perf_counter() - started


def main() -> None:
    rows, context = {}, multiprocessing.get_context("spawn")
    for sizes in SIZES.values():
        with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
            for name, size in pool.apply(write_files, (Path(folder), *sizes)).items():
                peak, seconds = pool.apply(load, (Path(folder, name),))
                cells = [number(size / 1e6), f"**{peak / size:.2f}×**", f"{seconds:.1f}"]
                rows.setdefault(name.removesuffix("-v0"), []).extend(cells)
    headings = [h for name in SIZES for h in (f"As the {name}'s, MB", "Peak memory", "Seconds")]
    text = table(["Format", *headings], [[name, *cells] for name, cells in rows.items()])
    print(text)
    publish("performance.md", "loading", f"{text}\n\nMeasured on {machine()}.")


if __name__ == "__main__":
    main()
