"""The settings shipped for an algorithm and an environment: one TOML file for each algorithm.

A table `[PRESET."ENV"]` holds options. One of its inner tables `bounded` and `unbounded` applies.
"""

import tomllib
from importlib import resources
from typing import Any

from canter.core.errors import OptionError, suggestion

NAMES = ("auto", "none", "tuned", "reference")


def shipped(algo: str) -> dict[str, dict[str, dict[str, Any]]]:
    """Options by preset and then by environment."""
    file = resources.files(__name__) / f"{algo}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}


def choose(
    preset: str, algo: str | None, env_id: str | None, *, bounded: bool
) -> tuple[str, dict[str, Any]]:
    """The name and the options of the preset that applies. `algo` is None for a user's own."""
    if preset not in NAMES:
        raise OptionError(f"There is no preset {preset!r}. {suggestion(str(preset), NAMES)}")
    name = "tuned" if preset == "auto" else preset
    by_env = shipped(algo).get(name, {}) if algo else {}
    if env_id not in by_env:
        if preset in ("auto", "none"):
            return "none", {}
        others = f" There is one for {', '.join(by_env)}." if by_env else ""
        raise OptionError(
            f"There is no {preset} preset for {algo or 'this algorithm'} on "
            f"{env_id or 'an environment that is not given by its id'}.{others}"
        )
    options = by_env[env_id]
    with_bounds, without = options.pop("bounded", {}), options.pop("unbounded", {})
    return name, options | (with_bounds if bounded else without)
