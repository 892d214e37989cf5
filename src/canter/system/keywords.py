"""A user's keywords as files hold them. What must not or cannot be stored leaves a marker."""

import json
from typing import Any

from canter.core.credentials import MARKER, redacted
from canter.core.errors import StorageError
from canter.system.fingerprints import fingerprint

NOT_JSON = "<no JSON: "


def storable(keywords: dict[str, Any] | str | None) -> dict[str, Any] | str | None:
    """Format 1 has one text in place of all keywords, if JSON could not hold some of them."""
    if not isinstance(keywords, dict):
        return keywords
    return {str(name): _storable(x) for name, x in redacted(keywords).items()} or None


def _storable(value: Any) -> Any:
    try:
        if json.loads(json.dumps(value, allow_nan=False)) == value:
            return value
    except (TypeError, ValueError):
        pass
    return f"{NOT_JSON}{type(value).__name__} {fingerprint(value)}>"


def merged(name: str, stored: dict[str, Any] | str | None, given: Any) -> Any:
    """Return the stored keywords, with those that are given now in their place or beside them."""
    if isinstance(stored, str) and given is None:
        raise StorageError(f"The {name} were {stored}. Pass them again.")
    if isinstance(stored, dict) and isinstance(given, dict | None):
        return stored | (given or {})
    return given


def refuse_markers(name: str, keywords: dict[str, Any] | None) -> None:
    for key, value in (keywords or {}).items():
        if why := _why_withheld(value):
            flag = f" (or --env-arg {key}=...)" if name == "env_kwargs" else ""
            raise StorageError(
                f"{key} was not stored, as {why}. Pass it again as {name}={{{key!r}: ...}}{flag}."
            )


def _why_withheld(value: Any) -> str | None:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(_why_withheld, inner)), None)
    if isinstance(value, str) and value.startswith((MARKER, NOT_JSON)):
        return "it holds a credential" if value == MARKER else "JSON cannot hold it"
    return None
