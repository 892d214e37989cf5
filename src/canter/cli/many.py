"""`canter sweep` and `canter tune`: from flags to keywords, and from results to text."""

import json
import re
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import as_keywords, read_literal, split_pairs, split_values
from canter.cli.training import INTERRUPTED
from canter.core.credentials import redacted
from canter.core.errors import OptionError
from canter.experiments.grid import ENV_KEYWORD, as_text, digest
from canter.experiments.job import PLACEMENT
from canter.system.display import readable
from canter.system.imports import import_attribute

SOME_FAILED = 1
# A command that differs only in these goes on in the same folder.
_UNNAMED = {*PLACEMENT, "jobs", "parallel", "ray_address", "overwrite", "progress", "trials", "out"}


def sweep(given: dict[str, Any], grid: list[str] | None, as_json: bool) -> int:
    given = _with_varied(given, "grid", grid)
    result, out = _call(canter.sweep, "sweep", given)
    if as_json:
        runs = [asdict(run) for run in result.runs]
        facts = {"path": out, "interrupted": result.interrupted, "runs": runs}
        print(json.dumps(facts | {"summary": result.summary}, default=str))
    else:
        print(f"{result}\nSaved in {out}")
    if result.failed:
        first = result.failed[0]
        count = f"{len(result.failed):,} of {len(result.runs):,} runs failed"
        print(f"{count}. {first.name}: {first.error.splitlines()[0]}", file=sys.stderr)
    return _paused(given) if result.interrupted else SOME_FAILED if result.failed else 0


def tune(given: dict[str, Any], search: list[str] | None, as_json: bool) -> int:
    given = _with_varied({"env": None} | given, "search", search)
    result, out = _call(canter.tune, "tune", given)
    if as_json:
        print(json.dumps(redacted(asdict(result)), default=str))
    elif (best := result.best) is not None:
        options = " ".join(f"{name}={as_text(value)}" for name, value in best.options.items())
        command = shlex.join(
            ["canter", "train", given["algo"], "--config", str(Path(out, result.config_path.name))]
        )
        print(
            f"Trial {best.number} is the best of {len(result.trials)}, with a return of "
            f"{readable(best.return_mean)}: {options or 'the options as given'}\n"
            f"To train it: {command}"
        )
    if result.interrupted:
        return _paused(given)
    if result.best is None:
        errors = [trial.error for trial in result.trials if trial.error]
        why = f"finished. {errors[0]}" if len(errors) == len(result.trials) else "kept the limit."
        print(f"No trial {why}", file=sys.stderr)
    return SOME_FAILED if result.best is None else 0


def _with_varied(given: dict[str, Any], name: str, pairs: list[str] | None) -> dict[str, Any]:
    """The flags add to what a config file has under `name`."""
    if not isinstance(given.get(name, {}), dict):
        raise OptionError(f"{name} must hold values by option, not {given[name]!r}.")
    varied: dict[str, Any] = {}
    for pair in pairs or ():
        ((key, text),) = split_pairs([pair], f"--{name}").items()
        if (key := _spelled(key)) in varied:
            raise OptionError(f"--{name} names {key} twice. Write its values as {key}=A,B.")
        varied[key] = _values(name, text)
    filed = {_spelled(str(key)): _values(name, x) for key, x in given.get(name, {}).items()}
    return given | {name: filed | varied} if filed or varied else given


def _spelled(key: str) -> str:
    return key if key.startswith(ENV_KEYWORD) else next(iter(as_keywords({key: None})))


def _values(name: str, given: Any) -> Any:
    """Text is a list between commas, or for a search perhaps a range."""
    if not isinstance(given, str):
        return given
    values = [read_literal(part) for part in split_values(given)]
    return given if name == "search" and len(values) == 1 else values


def _call(call: Any, command: str, given: dict[str, Any]) -> tuple[Any, Any]:
    keywords = dict(given)
    if not keywords.get("out"):
        task = given.get("env") or Path(given.get("data") or "").stem
        name = re.sub(r"[^\w.-]", "-", f"{command}-{given['algo']}-{task}")[:100]
        mark = digest({key: value for key, value in given.items() if key not in _UNNAMED})
        keywords["out"] = Path("runs", f"{name}-{mark}")
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        if keywords.get("callback"):
            keywords["callback"] = import_attribute(keywords["callback"])
        return call(keywords.pop("algo"), **keywords), keywords["out"]


def _paused(given: dict[str, Any]) -> int:
    without = ", without --overwrite" if given.get("overwrite") else ""
    print(f"Stopped and saved. To go on, repeat the command{without}.", file=sys.stderr)
    return INTERRUPTED
