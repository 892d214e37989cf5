"""A user's code is stored by name only, and imported again only when trusted."""

import importlib
import inspect
import sys
from functools import reduce
from types import ModuleType
from typing import Any

from canter.core.errors import OptionError, StorageError, suggestion, summary
from canter.core.paths import starting_folder


def name_of(code: Any) -> str:
    """`module:name` if importing that gives `code` again, else a description in angle brackets."""
    if isinstance(code, str):
        return code
    if isinstance(code, dict):
        return f"<a dict for {', '.join(map(str, code))}>"
    if not (inspect.isclass(code) or inspect.isroutine(code)):
        return f"<an instance of {type(code).__name__}>"
    name = f"{code.__module__}:{code.__qualname__}"
    found = _lookup(sys.modules.get(code.__module__), code.__qualname__)
    return name if found is code else f"<{name}>"


def is_named(code: Any, stored: str | None) -> bool:
    """Whether `code` is what was stored under that name, by whichever way it was imported."""
    names = (name.removeprefix("<").rpartition(":") for name in (name_of(code), stored or ""))
    (module, _, name), (stored_module, _, stored_name) = names
    outer, inner = sorted(f"{x.removesuffix('.py')}." for x in (module, stored_module))
    anywhere = not {module, stored_module}.isdisjoint(("", "__main__"))
    return name == stored_name and (anywhere or inner.startswith(outer))


def _lookup(module: ModuleType | None, dotted: str) -> Any:
    return reduce(lambda owner, part: getattr(owner, part, None), dotted.split("."), module)


def import_attribute(name: str, *, required: bool = True) -> Any:
    """Import `module:attribute`, looking in the current folder too."""
    module_name, _, attribute = name.partition(":")
    if (here := str(starting_folder())) not in sys.path:
        sys.path.append(here)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
    except Exception as error:
        cause = str(error) if isinstance(error, ModuleNotFoundError) else summary(error)
        raise OptionError(f"Cannot import {module_name!r} for {name!r}: {cause}") from error
    found = _lookup(module, attribute)
    if found is None and required:
        public = [known for known in vars(module) if not known.startswith("_")]
        raise OptionError(f"{module_name} has no {attribute!r}. {suggestion(attribute, public)}")
    return found


def take_again(keyword: str, stored: str | None, given: Any, trust: bool) -> Any:
    """What the user passed now, or else the stored name if it is safe to use."""
    if given is not None or stored is None:
        return given
    flag = f"--{keyword.replace('_', '-')}"
    if stored.startswith("<"):
        raise StorageError(
            f"This was trained with {keyword} from your own code, {stored}, which cannot be "
            f"imported by name. Pass it again as {keyword}= (or {flag})."
        )
    if ":" in stored and not trust:
        raise StorageError(
            f"This was trained with {keyword} from your own code, {stored!r}. Pass it again as "
            f"{keyword}= (or {flag}), or allow importing that name with trust=True (or --trust)."
        )
    return stored
