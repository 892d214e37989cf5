"""A user's code is stored by its name only."""

import inspect
import sys
from functools import reduce
from types import ModuleType
from typing import Any


def name_of(code: Any) -> str:
    """Return `module:name` if importing that gives `code` again, else a description in angle
    brackets.
    """
    if isinstance(code, str):
        return code
    if isinstance(code, dict):
        return f"<a dict for {', '.join(map(str, code))}>"
    if not (inspect.isclass(code) or inspect.isroutine(code)):
        return f"<an instance of {type(code).__name__}>"
    name = f"{code.__module__}:{code.__qualname__}"
    found = lookup(sys.modules.get(code.__module__), code.__qualname__)
    return name if found is code else f"<{name}>"


def is_named(code: Any, stored: str | None) -> bool:
    """Tell whether `code` is what was stored under that name, by whichever way it was imported."""
    names = (name.removeprefix("<").rpartition(":") for name in (name_of(code), stored or ""))
    (module, _, name), (stored_module, _, stored_name) = names
    outer, inner = sorted(f"{x.removesuffix('.py')}." for x in (module, stored_module))
    anywhere = not {module, stored_module}.isdisjoint(("", "__main__"))
    return name == stored_name and (anywhere or inner.startswith(outer))


def lookup(module: ModuleType | None, dotted: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), dotted.split("."), module)
