"""`canter data` and `canter record`."""

import json
import sys
import textwrap
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import read_literal, read_pairs, split_pairs
from canter.core.errors import OptionError, StorageError
from canter.datasets.dataset import DataWarning
from canter.datasets.formats.minari import check_folder
from canter.datasets.ingest.roles import listed
from canter.datasets.summary import summarize
from canter.system.display import readable


def reading_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords of `load_dataset`, from the flags of the same names."""
    given = {name: value for name, value in flags.items() if value}
    if "columns" in given:
        pairs = split_pairs(given["columns"], "--column").items()
        given["columns"] = {role: names or None for role, names in pairs}
    if "action_space" in given:
        given["action_space"] = read_literal(given["action_space"])
    return given


def describe(
    sources: list[str], flags: dict[str, Any], saving: dict[str, Any], as_json: bool
) -> None:
    _check_destination(**saving)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # the summary shows them
        parts = [canter.load_dataset(source, **reading_keywords(flags)) for source in sources]
        dataset = parts[0] if len(parts) == 1 else canter.Dataset.merge(parts)
    _save_and_show(" + ".join(sources), dataset, saving, as_json)


def record(
    path: Path,
    env: str | None,
    env_args: list[str] | None,
    sets: list[str] | None,
    loading: dict[str, Any],
    playing: dict[str, Any],
    saving: dict[str, Any],
    as_json: bool,
) -> None:
    from canter.cli.scoring import policy_and_environment

    _check_destination(**saving)
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        loading = read_pairs(sets, "--set") | loading
        policy, env, env_kwargs = policy_and_environment(path, env, env_args, loading)
        dataset = canter.record(policy, env, env_kwargs=env_kwargs, **playing)
    _save_and_show(f"{path} on {env}", dataset, saving, as_json)


def _check_destination(out: Path | None, format: str, overwrite: bool) -> None:
    """Refuse the destination before the work, so that none of it is lost."""
    if format not in ("canter", "minari"):
        raise OptionError(f"--format is canter or minari, not {format!r}.")
    if out is not None and format == "minari":
        check_folder(out)
    elif out is not None and out.is_dir():
        raise StorageError(f"{out} is a folder. Name a file, such as {out / 'data.safetensors'}.")
    elif out is not None and out.exists() and not overwrite:
        raise StorageError(f"{out} exists already. Choose another name, or give --overwrite.")


def _save_and_show(
    title: str, dataset: canter.Dataset, saving: dict[str, Any], as_json: bool
) -> None:
    out, facts = saving["out"], summarize(dataset)
    if out is not None:
        dataset.save(out, format=saving["format"], overwrite=saving["overwrite"])
    if as_json:
        print(json.dumps(facts | {"path": out and str(out)}))
    else:
        print(_text(title, facts) + ("" if out is None else f"\n\nSaved in {out}"))


def _text(title: str, facts: dict[str, Any]) -> str:
    def spread(found: dict[str, float] | None) -> str:
        shown = {name: readable(x, 3 if name == "std" else 4) for name, x in (found or {}).items()}
        return "{mean} ± {std}, from {min} to {max}".format(**shown) if shown else "none"

    def space(name: str) -> str:
        return facts[name] + (" (inferred)" if facts[f"{name}_inferred"] else "")

    episodes, terminal, dropped = (facts[f"n_{n}"] for n in ("episodes", "terminal", "dropped"))
    left_out = f" ({dropped:,} more rows, at time limits, have no next observation)"
    rows = {
        "Transitions": f"{facts['n_transitions']:,}{left_out if dropped else ''}",
        "Episodes": f"{episodes:,} ({terminal:,} terminated, {episodes - terminal:,} cut short)",
        "Observations": space("observation_space"),
        "Actions": space("action_space") + (", with masks" if facts["masked"] else ""),
        "Return": spread(facts["return"]),
        "Cost": spread(facts["cost"]),
        "Length": spread(facts["length"]),
        "Not used": listed(facts["unused"]),
    }
    lines = [f"{title} ({facts['format']})", *(f"{k:<14}{v}" for k, v in rows.items() if v)]
    if facts["columns"]:
        lines += ["", "Columns:"]
    for role, names in facts["columns"].items():
        placed = names if len(names) == 1 else [f"[{i}] {name}" for i, name in enumerate(names)]
        lines.append(
            textwrap.fill(
                ", ".join(placed), 100, initial_indent=f"  {role:<19}", subsequent_indent=" " * 21
            )
        )
    for heading in ("notes", "suspicious"):
        if facts[heading]:
            lines += ["", f"{heading.title()}:", *(f"- {entry}" for entry in facts[heading])]
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n".join(lines))
