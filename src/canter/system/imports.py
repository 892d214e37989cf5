"""A user's code is imported by its stored name only when the user trusts that name."""

import importlib
import sys
from typing import Any

from canter.core.errors import OptionError, StorageError, suggestion, summary
from canter.core.names import lookup
from canter.system.paths import starting_folder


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
    found = lookup(module, attribute)
    if found is None and required:
        public = [known for known in vars(module) if not known.startswith("_")]
        raise OptionError(f"{module_name} has no {attribute!r}. {suggestion(attribute, public)}")
    return found


def take_again(keyword: str, stored: str | None, given: Any, trust: bool) -> Any:
    """Return what the user passed now, or else the stored name if it is safe to use."""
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
