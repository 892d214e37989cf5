"""`canter list ALGO`, and what `canter list` says of all."""

import json
from typing import Any

from rich.table import Table

from canter.algos.registry import FAMILIES, RECORDERS, REGISTRY, aliases
from canter.cli.overview import show, table_of
from canter.core.algorithm import Algorithm
from canter.core.options import Options
from canter.envs.bounds.built_in import RULES
from canter.envs.jax.ports import PORTS
from canter.envs.tasks import SMALL_TASKS, TASKS, TEXT_TASKS
from canter.policy.metadata import algorithm_class
from canter.runs import presets
from canter.runs.config import Settings


def _entry(algorithm: type[Algorithm]) -> dict[str, Any]:
    about = algorithm.about
    return {
        "name": about.name,
        "aliases": aliases(algorithm),
        "family": about.family,
        "paper": about.paper,
        "actions": list(about.actions),
        "needs": list(about.needs),
    }


def _recorder(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "aliases": [f"{name}_command"],
        "family": "recorder",
        "paper": "None: see `canter record`",
        "actions": ["discrete", "multi_discrete", "multi_binary", "continuous"],
        "needs": [],
    }


def overview_text() -> str:
    """Return what overview.json must hold, with an entry to a line."""
    entries = [_entry(algorithm) for algorithm in REGISTRY.values()]
    entries.sort(key=lambda entry: (FAMILIES.index(entry["family"]), entry["name"]))
    names = {
        "Tasks with a cost": [*TASKS],
        "Tasks with text": [*TEXT_TASKS],
        "Other tasks": [*SMALL_TASKS],
        "JAX ports": [*PORTS],
        "Bounds rules": [*RULES],
    }
    known = {"names": names, "algorithms": entries, "recorders": [*map(_recorder, RECORDERS)]}
    return json.dumps(known).replace('{"name":', '\n{"name":').replace(" \n", "\n") + "\n"


def options(name: str, as_json: bool) -> None:
    algorithm = algorithm_class(name)
    entry, own, of_run = _entry(algorithm), describe_options(algorithm), describe_options(Settings)
    shipped = presets.shipped(entry["name"]) if algorithm in REGISTRY.values() else {}
    if as_json:
        print(json.dumps([entry | {"options": own | of_run, "presets": shipped}]))
        return

    def table(title: str, found: dict[str, Any]) -> Table:
        rows = [(key, json.dumps(o["default"]), o["description"]) for key, o in found.items()]
        return table_of((title, "Default", "Meaning"), rows)

    show(
        f"{entry['name']}: {entry['paper']}. Actions: {', '.join(entry['actions'])}",
        table("Option", own),
        table("Option of any run", of_run),
        *(f"Preset {preset}: {', '.join(by_env)}" for preset, by_env in shipped.items()),
    )


def describe_options(options: type[Options]) -> dict[str, dict[str, Any]]:
    """Each option's default and meaning. A class that only changes a default keeps the meaning."""
    declared = [getattr(owner, "model_fields", {}) for owner in options.__mro__]

    def meaning(name: str) -> str:
        texts = (fields[name].description for fields in declared if name in fields)
        return next(filter(None, texts), "")

    defaults = options.model_construct().model_dump(mode="json")
    return {
        name: {"default": defaults.get(name), "description": meaning(name)}
        for name in options.model_fields
        if not (issubclass(options, Algorithm) and name in options.idle_options())
    }
