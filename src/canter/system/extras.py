"""Optional packages, which are imported only when they are used."""

import os
from importlib import import_module
from typing import Any

from canter.core.errors import OptionError


def needs_extra(what: str, extra: str) -> str:
    return f'{what} needs the {extra} extra. In Canter\'s folder, run: pip install ".[{extra}]"'


def without_telemetry() -> None:
    """ONNX Runtime reads this when it is imported. A user's own choice stands."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def import_extra(module: str, what: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise OptionError(needs_extra(what, extra)) from error
