"""Opening what was stored in an earlier format, so that it acts as it did. This imports no JAX."""

from typing import Any

# Before a preset's name, this asks for that preset and the defaults as format 1 had them.
OLD_PRESET = "format-1/"


def with_old_preset(keywords: dict[str, Any]) -> dict[str, Any]:
    """Return `train`'s keywords, as a config, a sweep or a search of format 1 meant them."""
    preset = str(keywords.get("preset") or "auto")
    return keywords | {"preset": OLD_PRESET + preset.removeprefix(OLD_PRESET)}
