"""The run folder: its files, and the lock that keeps two runs out of one folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import filelock

from canter.core.errors import StorageError
from canter.system.files import bears_mark, holds_arrays, read_json, write_text, writing

CONFIG = "config.json"
METRICS = "metrics.jsonl"
CHECKPOINT = "checkpoint.safetensors"
LATEST = "latest.safetensors"
BEST = "best.safetensors"
REPORT = "report.html"
REPORT_MARK = '<meta name="generator" content="Canter">'
LOCK = ".lock"
SWEEP, STUDY = "sweep.json", "tune.json"  # these mark folders of many runs


_TEXTS = {CONFIG: b'"canter": "', REPORT: REPORT_MARK.encode(), METRICS: b'"updates": '}
_ARRAYS = {CHECKPOINT: "checkpoint", LATEST: "policy", BEST: "policy"}


def check_free(folder: Path, overwrite: bool) -> None:
    """Refuse a folder that a new run cannot have.

    Even with `overwrite`, only the files of a run are replaced.
    """
    check_kind(folder, CONFIG)
    check_empty(folder, overwrite)
    for file in (folder / name for name in (*_TEXTS, *_ARRAYS)):
        if file.exists() and not _is_a_runs(file):
            refuse_foreign(file)


def check_empty(folder: Path, overwrite: bool) -> None:
    with writing(folder):
        if overwrite or not folder.exists() or all(x.name == LOCK for x in folder.iterdir()):
            return
    held = "a run, which resume continues" if (folder / METRICS).exists() else "files"
    raise StorageError(
        f"{folder} already holds {held}. Choose another folder, or start afresh in this one "
        "with overwrite=True (or --overwrite)."
    )


def check_kind(folder: Path, marker: str) -> None:
    """A run, a sweep and a search never share a folder."""
    kinds = {CONFIG: "a single run", SWEEP: "a sweep", STUDY: "a search"}
    for other in kinds.keys() - {marker}:
        with writing(folder):
            if (folder / other).is_file() and (other != CONFIG or _is_a_runs(folder / other)):
                raise StorageError(f"{folder} is the folder of {kinds[other]}. Choose another.")


def refuse_foreign(file: Path) -> NoReturn:
    raise StorageError(
        f"{file} is damaged or not Canter's, and would be replaced. Move it away, or choose "
        "another folder."
    )


def _is_a_runs(file: Path) -> bool:
    if file.name in _ARRAYS:
        return holds_arrays(file, _ARRAYS[file.name])
    return bears_mark(file, _TEXTS[file.name]) or (file.is_file() and not file.stat().st_size)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, so a killed run leaves none behind."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise StorageError(f"Another run is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claim_for_new_run(folder: Path, config: dict[str, Any], overwrite: bool) -> Iterator[None]:
    """Lock and clear the folder for a new run."""
    with locked(folder):
        check_free(folder, overwrite)
        clear(folder)
        write_config(folder, config)
        yield


def clear(folder: Path) -> None:
    """Remove a run's own files, and no others."""
    own = [folder / name for name in (CHECKPOINT, LATEST, BEST, METRICS, REPORT, CONFIG)]
    with writing(folder):
        for file in [*own, *folder.glob("events.out.tfevents.*.canter")]:
            file.unlink(missing_ok=True)


def write_config(folder: Path, config: dict[str, Any]) -> None:
    write_text(folder / CONFIG, json.dumps(config, indent=2) + "\n")


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    for marker, command in ((SWEEP, "sweep"), (STUDY, "tune")):
        if (folder / marker).is_file() and not path.is_file():
            raise StorageError(
                f"{folder} comes from `canter {command}`, and is not a single run. To go on with "
                "it, repeat that command."
            )
    if not path.is_file():
        raise StorageError(f"{folder} is not a run folder: it has no {CONFIG}.")
    return read_json(path, "config")
