"""Keeping Canter's folder of compiled programs bounded, and free of entries that were cut off."""

import os
import time
from contextlib import suppress
from pathlib import Path

from jax._src.compilation_cache import decompress_executable

LARGEST_BYTES = 2**30
STAMP = "checked"  # entries that are older than this file have been found whole


def tidy(folder: Path) -> None:
    """JAX's own limit takes a lock for each read, and it never replaces a damaged entry."""
    with suppress(OSError):  # it may be read-only, or another process may be doing the same
        stamp = folder / STAMP
        checked, now = stamp.stat().st_mtime if stamp.exists() else 0, time.time()
        entries = [(file, file.stat()) for file in folder.glob("*-cache")]
        entries.sort(key=lambda entry: max(entry[1].st_atime, entry[1].st_mtime), reverse=True)
        kept = 0
        for file, stat in entries:
            kept += stat.st_size
            if kept > LARGEST_BYTES or (stat.st_mtime >= checked and not _is_whole(file)):
                file.unlink()
        stamp.touch()
        os.utime(stamp, (now - 1, now - 1))  # a file's time is coarser than the clock


def _is_whole(file: Path) -> bool:
    try:
        return bool(decompress_executable(file.read_bytes()))
    except Exception:  # each compressor has its own
        return False
