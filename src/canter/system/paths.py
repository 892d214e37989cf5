"""Paths mean the folder that a call began in, even if a simulator has since left it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from canter.core.errors import StorageError

PathLike = str | os.PathLike[str]

_start: ContextVar[Path | None] = ContextVar("start", default=None)


def starting_folder() -> Path:
    return _start.get() or Path.cwd()


@contextmanager
def anchored() -> Iterator[None]:
    """The outermost of these fixes the folder, and returns to it."""
    if _start.get() is not None:
        yield
        return
    token = _start.set(start := Path.cwd())
    try:
        yield
    finally:
        _start.reset(token)
        with suppress(OSError):
            os.chdir(start)


def as_path(given: Any) -> Path:
    """Return the absolute path that a user means."""
    if not isinstance(given, str | os.PathLike):
        hint = " A run has a path only if it was trained with out=." if given is None else ""
        raise StorageError(f"{given!r} is not a path.{hint}")
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (pathlib's raises for an unknown user)
    return path if path.is_absolute() else starting_folder() / path
