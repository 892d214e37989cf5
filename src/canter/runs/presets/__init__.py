"""The settings shipped for an algorithm and an environment: one TOML file for each algorithm.

A table `[PRESET."ENV"]` holds options. One of its inner tables `bounded` and `unbounded` applies.
`atari.toml` serves every game and algorithm. Add no tuned preset where the defaults do as well.
"""

import re
import tomllib
from collections.abc import Callable, Container
from importlib import resources
from typing import Any

from canter.core.errors import OptionError, suggestion
from canter.runs.migration import OLD_PRESET

NAMES = ("auto", "none", "tuned", "reference", "atari")

Files = Callable[[str], dict[str, Any]]  # from a file's name to its tables


def shipped(algo: str) -> dict[str, dict[str, dict[str, Any]]]:
    """Return options by preset and then by environment."""
    file = resources.files(__name__) / f"{algo}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8")) if file.is_file() else {}


def for_atari(algo: str | None, known: Container[str], files: Files = shipped) -> dict[str, Any]:
    """Return the options that the algorithm has, from the tables that name it or "*"."""
    tables: dict[str, Any] = files("atari")
    chosen = (table for names, table in tables.items() if {algo, "*"} & {*names.split()})
    return {name: value for table in chosen for name, value in table.items() if name in known}


def preprocessing(preset: str, env: Any, env_kwargs: Any) -> str | None:
    """Return what a preset does to the environment. Asking for a game's RAM turns "auto" off."""
    games = "^ALE/" if str(preset).startswith(OLD_PRESET) else r"^ALE/|(?<!-ram)NoFrameskip-v\d$"
    preset = str(preset).removeprefix(OLD_PRESET)
    from_ram = isinstance(env_kwargs, dict) and env_kwargs.get("obs_type") == "ram"
    is_game = isinstance(env, str) and re.search(games, env.rpartition(":")[2]) and not from_ram
    return "atari" if preset == "atari" or (preset == "auto" and is_game) else None


def choose(
    preset: str, algo: str | None, env_id: str | None, *, bounded: bool, files: Files = shipped
) -> tuple[str, dict[str, Any]]:
    """Return the name and the options of the preset that applies.

    `algo` is None for a user's own.
    """
    if preset not in NAMES:
        raise OptionError(f"There is no preset {preset!r}. {suggestion(str(preset), NAMES)}")
    if preset == "atari":
        raise OptionError('preset="atari" needs a game, with preprocess="atari".')
    name = "tuned" if preset == "auto" else preset
    by_env = files(algo).get(name, {}) if algo else {}
    if env_id not in by_env:
        if preset in ("auto", "none"):
            return "none", {}
        others = f" There is one for {', '.join(by_env)}." if by_env else ""
        raise OptionError(
            f"There is no {preset} preset for {algo or 'this algorithm'} on "
            f"{env_id or 'an environment that is not given by its id'}.{others} "
            "Leave preset out to train with the defaults."
        )
    options = by_env[env_id]
    with_bounds, without = options.pop("bounded", {}), options.pop("unbounded", {})
    return name, options | (with_bounds if bounded else without)
