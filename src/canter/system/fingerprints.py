"""Digests that tell apart what has the same name, such as two lambdas, in any process."""

import hashlib
import inspect
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from canter.core.credentials import MARKER, is_credential

DEPTH = 40  # of the values within values that count
LENGTH = 12
_SETTINGS = str, int, float, Mapping, Namespace, SimpleNamespace


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(value, ()):
        digest.update(part if isinstance(part, bytes) else f"{part!r};".encode())
    return digest.hexdigest()[:LENGTH]


def _parts(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    if isinstance(value, str | bytes | int | float | complex | range | PurePath | None):
        yield value
    elif isinstance(value, type | ModuleType):
        yield value.__name__
    elif hasattr(value, "__array__") and (array := _as_array(value)) is not None:
        yield from (array.shape, array.dtype.str, array.tobytes())
    elif len(within) < DEPTH and id(value) not in within:
        yield type(value).__name__
        for inner in _contents(value):
            yield from _parts(inner, (*within, id(value)))


def _as_array(value: Any) -> np.ndarray | None:
    with suppress(TypeError, ValueError, RuntimeError):  # such as a tensor on a GPU
        array = np.asarray(value)
        return array.astype(str) if array.dtype == object else array
    return None


def _contents(value: Any) -> Any:
    if isinstance(value, Mapping):
        pairs = sorted(value.items(), key=lambda pair: str(pair[0]))
        return [x for key, v in pairs for x in (key, MARKER if is_credential(key, v) else v)]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, Namespace | SimpleNamespace):
        return (vars(value),)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__self__, value.__name__
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, FunctionType):
        return _of_function(value)
    return (_constructor_arguments(value),)


def _of_function(function: FunctionType) -> tuple:
    """A function with a name of its own may be mended, and stays the same one."""
    name, code = function.__qualname__, function.__code__
    read = {key: function.__globals__[key] for key in code.co_names if key in function.__globals__}
    if "<" not in name:
        settings = {k: x for k, x in read.items() if isinstance(x, _SETTINGS)}
        return name, settings, function.__defaults__
    for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            read[key] = cell.cell_contents
    return code, read, function.__defaults__, function.__kwdefaults__


def _constructor_arguments(instance: Any) -> dict[str, Any]:
    """Its other attributes are likely to change with use."""
    names: list[str] = []
    with suppress(TypeError, ValueError):
        names += inspect.signature(type(instance)).parameters
    own = getattr(instance, "__dict__", {})
    found = {name: own.get(name, own.get(f"_{name}")) for name in names}
    return found | {"spec": getattr(own.get("spec"), "kwargs", None)}
