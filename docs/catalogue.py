"""Write algorithms.md and the list of `canter list`, from the registry and the docstrings."""

import inspect
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from canter.algos.registry import FAMILIES, RECORDERS, REGISTRY
from canter.cli import overview
from canter.cli.listing import describe_options, overview_text
from canter.core.algorithm import Algorithm

PAGE = Path(__file__).with_name("algorithms.md")
MARK = "<!-- The rest is written by `make catalogue`. -->"
NEEDS = {"data": "a data set", "cost": "a cost limit", "agents": "a team", "text": "a `PromptTask`"}


def _default(value: Any) -> str:
    if isinstance(value, dict) and "kind" in value:
        return f"{value['start']:g}→{value['end']:g}"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value, separators=(",", ":"))


def _entry(algorithm: type[Algorithm]) -> str:
    about, module = algorithm.about, inspect.getmodule(algorithm)
    facts = {
        "Actions": ", ".join(kind.replace("_", "-") for kind in about.actions),
        "Observations": "texts"
        if "text" in about.needs
        else "any" + ", but no images" * (not about.images),
        "Needs": " and ".join(NEEDS[need] for need in about.needs),
        "Also called": ", ".join(f"`{alias}`" for alias in about.aliases),
        "File": f"`{module.__name__.removeprefix('canter.').replace('.', '/')}.py`",
    }
    options = (
        f"`{name}={_default(o['default'])}`" for name, o in describe_options(algorithm).items()
    )
    listed = " ".join(f"**{title}:** {text}." for title, text in facts.items() if text)
    parts = f"### {about.name}", inspect.getdoc(module), listed, f"**Options:** {' '.join(options)}"
    return "\n\n".join(parts)


def _meanings() -> str:
    """A name's usual meaning comes first, and any other says where it holds."""
    users: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, algorithm in REGISTRY.items():
        for option, entry in describe_options(algorithm).items():
            users[option][entry["description"].replace("|", "\\|")].append(name)
    rows = ["| Option | Meaning |", "| --- | --- |"]
    for option, meanings in sorted(users.items()):
        usual, *others = sorted(meanings, key=lambda text: -len(meanings[text]))
        rarer = (f"<br>*{', '.join(sorted(meanings[text]))}:* {text}" for text in others)
        rows.append(f"| `{option}` | {usual}{''.join(rarer)} |")
    return "\n".join(rows)


def page() -> str:
    members = {f: sorted(n for n, a in REGISTRY.items() if a.about.family == f) for f in FAMILIES}
    index = (
        f"| {family.capitalize()} | {', '.join(f'[{name}](#{name})' for name in names)} |"
        for family, names in members.items()
    )
    parts = [
        PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK,
        "\n".join(["| Family | Algorithms |", "| --- | --- |", *index]),
        f"DI-engine's {' and '.join(f'`{name}`' for name in RECORDERS)} learn nothing. "
        "[`canter record`](data.md#recording) does their job, for any policy.",
    ]
    for family, names in members.items():
        parts += [f"## {family.capitalize()} family", *(_entry(REGISTRY[name]) for name in names)]
    return "\n\n".join([*parts, "## Options", _meanings()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    Path(str(overview.FILE)).write_text(overview_text(), encoding="utf-8")
