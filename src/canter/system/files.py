"""Files of named arrays with a JSON header, written whole or not at all."""

import json
import os
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from canter.core.errors import StorageError

FORMAT = 2
LARGEST_JSON_BYTES = 20_000_000  # room for a sweep of the most runs
DEEPEST_NESTING = 32
MARK_WITHIN = 4096  # bytes


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, safetensors.SafetensorError) as error:
        raise StorageError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write beside `path` and then rename, so that a kill or a full disk leaves the old file."""
    scratch = path.parent / f".{path.name}.partial"  # a folder, for a library's own files too
    with writing(path):
        if scratch.is_file():
            scratch.unlink()
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        try:
            yield (partial := scratch / path.name)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.chmod(scratch.stat().st_mode & 0o666)  # as the umask has it
            partial.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def holds_arrays(path: Path, kind: str) -> bool:
    """Tell whether Canter wrote this file, as that kind."""
    with suppress(StorageError):
        return bool(read_header(path, kind))
    return False


def bears_mark(path: Path, mark: bytes) -> bool:
    """Tell whether a file of another format says, near one of its ends, that Canter wrote it."""
    with suppress(OSError), path.open("rb") as file:
        head = file.read(MARK_WITHIN)
        file.seek(max(file.seek(0, os.SEEK_END) - MARK_WITHIN, 0))
        return mark in head or mark in file.read()
    return False


def check_replaceable(path: Path, kind: str, overwrite: bool, mark: bytes | None = None) -> None:
    """Unless told to, Canter replaces only a file that it wrote itself, as the same kind."""
    with writing(path):
        if path.is_dir():
            raise StorageError(f"Cannot write {path}: it is a folder. Name a file.")
        if overwrite or not path.exists():
            return
    if not (bears_mark(path, mark) if mark else holds_arrays(path, kind)):
        raise StorageError(
            f"{path} exists, and is not one of Canter's {kind}s. Choose another name, or give "
            "overwrite=True (or --overwrite)."
        )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_arrays(path: Path, kind: str, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    metadata = {"canter": json.dumps({"format": FORMAT, "kind": kind, **header}, allow_nan=False)}
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with replacing(path) as partial:
        safetensors.numpy.save_file(tensors, partial, metadata)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is that file's fault."""
    try:
        yield
    except FileNotFoundError as error:
        raise StorageError(f"There is no {kind} at {path}.") from error
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        AssertionError,  # Gymnasium's, of a space that cannot be
        RecursionError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise StorageError(f"{path} is damaged, or is not a Canter {kind}: {cause}") from error


def _check_format(stored: dict[str, Any], path: Path) -> None:
    if not isinstance(stored["format"], int):
        raise ValueError(f"its format is {stored['format']!r}, not a whole number")
    if stored["format"] > FORMAT:
        raise StorageError(
            f"{path} has the format {stored['format']}, and this Canter reads up to {FORMAT}. "
            "Upgrade Canter."
        )


def check_nesting(value: Any, depth: int = 0) -> None:
    if isinstance(value, dict | list | tuple):
        if depth == DEEPEST_NESTING:
            raise ValueError(f"its values are nested more than {DEEPEST_NESTING} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            check_nesting(inner, depth + 1)


def read_json(path: Path, kind: str) -> dict[str, Any]:
    """Read one of Canter's own files, in a format that this release knows."""
    with reading(path, kind), path.open("rb") as file:
        return _stored(file.read(LARGEST_JSON_BYTES + 1), path)


def _stored(text: str | bytes, path: Path) -> dict[str, Any]:
    if len(text) > LARGEST_JSON_BYTES:
        raise ValueError(f"it has more than {LARGEST_JSON_BYTES:,} bytes of JSON")
    stored = json.loads(text)
    check_nesting(stored)
    _check_format(stored, path)
    return stored


@contextmanager
def opened(path: Path, kind: str) -> Iterator[Any]:
    """It is read and not mapped, since a mapping doubles the memory."""
    with reading(path, kind):
        path.open("rb").close()  # safetensors calls every failure a missing file
        with safetensors.safe_open(path, "np", backend="pread") as file:
            yield file


def read_header(path: Path, kind: str) -> dict[str, Any]:
    with opened(path, kind) as file:
        header = _stored((file.metadata() or {})["canter"], path)
        if header["kind"] != kind:
            raise StorageError(f"{path} holds a {header['kind']}, not a {kind}.")
        return header


def read_arrays(path: Path, kind: str, but: Container[str] = ()) -> dict[str, np.ndarray]:
    with opened(path, kind) as file:
        return {name: file.get_tensor(name) for name in file.offset_keys() if name not in but}
