"""Traced and compiled programs, kept for later runs in this process.

A key must hold everything that a program was traced from. Canter's own code is not in the keys:
if any of it is replaced, as `%autoreload` or a monkeypatch does, the whole cache is dropped.
"""

import hashlib
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from threading import RLock
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import jax

from canter.jaxutil.tracing import is_debugging

MOST_PROGRAMS = 48  # the least recently used is dropped first

Program = TypeVar("Program")

_programs: OrderedDict[Hashable, Any] = OrderedDict()
_code_by_module: dict[str, tuple] = {}
_lock = RLock()


class Fingerprint(NamedTuple):
    digest: str
    is_complete: bool = True  # False if the trace does not show all, as with a Python callback


def cached(key: Hashable | None, make: Callable[[], Program]) -> Program:
    """Return what `make` made for an equal key before, or else call it. None is never equal."""
    if key is None or is_debugging():
        return make()
    with _lock:
        if key in _programs:
            _programs.move_to_end(key)
            return _programs[key]
    program = make()
    with _lock:
        _programs[key] = program
        if len(_programs) > MOST_PROGRAMS:
            _programs.popitem(last=False)
    return program


def joined(*parts: Hashable | None) -> Hashable | None:
    """Return a key of several parts, or None if any is None or an incomplete fingerprint."""
    known = (x.is_complete if isinstance(x, Fingerprint) else x is not None for x in parts)
    return parts if all(known) else None


def signature(tree: Any) -> Hashable:
    """Return the structure, shapes and types of a tree of arrays."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((x.shape, x.dtype) for x in leaves)


def jax_settings() -> Hashable:
    return repr(jax.config.values)


def is_canters(kind: Any) -> bool:
    """Tell whether a class or function is defined in Canter, and so is watched for changes."""
    module = sys.modules.get(getattr(kind, "__module__", ""))
    is_inside = getattr(module, "__name__", "").startswith("canter.")
    return is_inside and vars(module).get(getattr(kind, "__name__", "")) is kind


def fingerprint_of_trace(function: Callable[..., Any], *arguments: Any) -> Fingerprint:
    """Identify a user's function by what it computes now, with the values that it reads."""
    # A new function each time, or JAX would reuse an earlier trace.
    text = jax.jit(lambda *given: function(*given), keep_unused=True).lower(*arguments).as_text()
    hides_constants = jax.config.values.get("jax_use_simplified_jaxpr_constants", False)
    is_complete = "callback" not in text and not hides_constants
    return Fingerprint(hashlib.sha256(text.encode()).hexdigest(), is_complete)


def drop_if_code_changed() -> None:
    with _lock:
        for name, module in list(sys.modules.items()):
            if name.startswith("canter."):
                code = tuple(_code_in(module, name))
                if _code_by_module.setdefault(name, code) != code:
                    _code_by_module[name] = code
                    _programs.clear()


def _code_in(owner: Any, module: str) -> Iterator[Any]:
    """Yield the functions and constants of a module or class, and those of its classes."""
    for name, value in list(vars(owner).items()):
        value = getattr(value, "fget", value) if isinstance(value, property) else value
        if isinstance(value, FunctionType):
            yield value.__code__
        elif isinstance(value, type) and value.__module__ == module and not name.startswith("__"):
            yield from _code_in(value, module) if value is not owner else ()
        elif isinstance(value, int | float) and not name.startswith("__"):
            yield repr(value)
