"""The errors that a user's input can cause."""

import difflib
import traceback
from collections.abc import Iterable
from typing import Any

from canter.core.credentials import scrubbed


class CanterError(Exception):
    """This is the base of every error that a user's input can cause.

    Attributes:
        run: If it ended a run, that run with its last finite policy. Otherwise None.
    """

    run: Any = None

    def __init__(self, message: str = ""):
        super().__init__(scrubbed(message))


class OptionError(CanterError):
    """A name is unknown, a value is out of range, or options do not go together."""


class EnvError(CanterError):
    """An environment cannot be made, has unsuitable spaces, or breaks its interface."""


class BoundsError(CanterError):
    """A bounds rule failed, or gave crossed, NaN or wrongly shaped bounds."""


class DataError(CanterError):
    """A data set cannot be read, is damaged, or does not fit the environment."""


class NumericalError(CanterError):
    """The environment or learning gave a NaN or an infinity."""


class DivergedError(NumericalError):
    """Learning has run away, so the present state must not replace a saved one."""


class ExportError(CanterError):
    """ONNX cannot hold the policy, or its model acts otherwise."""


class StorageError(CanterError):
    """A file or run folder cannot be read, written or trusted."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown name: its nearest match, or else all known
    names.
    """
    by_lower_case = {option.lower(): option for option in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    if nearest:
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Choose from: {', '.join(sorted(by_lower_case.values()))}."


def summary(error: BaseException) -> str:
    """Return one line on an exception from a user's code, with the place that raised it."""
    error.args = tuple(
        scrubbed(x) if isinstance(x, str) else x for x in error.args
    )  # it is chained
    text = scrubbed(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else text
