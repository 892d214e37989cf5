"""`canter train` and `canter resume`: from flags to keywords, and from a run to its summary."""

import json
import re
import shlex
import sys
import time
import traceback
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import canter
from canter.cli.datasets import reading_keywords
from canter.cli.inputs import as_keywords, read_config, read_pairs
from canter.core.credentials import scrubbed
from canter.core.options import Options
from canter.evaluation.evaluating import final_score
from canter.runs.diagnosis import TrainingWarning
from canter.runs.limits import verdict
from canter.system.display import readable
from canter.system.imports import import_attribute
from canter.training.progress import HELD_OUT

INTERRUPTED = 130  # the shell's status after Ctrl-C

_NO_KEYWORDS = "as_json", "folder", "which", "grid", "search"
_OF_READING = "columns", "action_space", "endings", "action_scale", "download"


class _Keywords(Options):
    """This holds the keywords that are not options.

    From a file, any of them can have the wrong type.
    """

    algo: str | None = None
    env: str | None = None
    env_kwargs: dict[str, Any] | None = None
    preprocess: str | None = None
    eval_env: str | None = None
    data: str | None = None
    data_kwargs: dict[str, Any] | None = None
    bounds: str | dict[str, str] | None = None
    init: str | None = None
    out: str | None = None
    callback: str | None = None
    ray_address: str | None = None
    overwrite: bool = False
    progress: bool = True
    trust: bool = False


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """Make `train`'s keywords from a command's parameters.

    A flag wins over --set, and --set over the config file.
    """
    flags = {name: value for name, value in parameters.items() if name not in _NO_KEYWORDS}
    reading = {name: flags.pop(name) for name in _OF_READING if name in flags}
    config, sets, env_args = (flags.pop(name, None) for name in ("config", "sets", "env_arg"))
    flags |= {name: flags[name] or None for name in ("overwrite", "trust") if name in flags}
    given = read_config(Path(config)) if config else {}
    given |= as_keywords(read_pairs(sets, "--set"))
    given |= {name: value for name, value in flags.items() if value is not None}
    own = _Keywords(**{name: given[name] for name in _Keywords.model_fields if name in given})
    given |= own.model_dump(exclude_unset=True)
    if env_args:
        given["env_kwargs"] = (own.env_kwargs or {}) | read_pairs(env_args, "--env-arg")
    if data_kwargs := reading_keywords(reading):
        given["data_kwargs"] = (own.data_kwargs or {}) | data_kwargs
    return given


def train(given: dict[str, Any], as_json: bool) -> int:
    if not given.get("out"):
        task = given.get("env") or Path(given.get("data") or "").stem
        name = f"{given['algo']}-{task}-seed{given.get('seed', 0)}"
        given["out"] = Path("runs", re.sub(r"[^\w.-]", "-", name) + time.strftime("-%Y%m%d-%H%M%S"))
    return _run(canter.train, given, as_json)


def resume(folder: Path, given: dict[str, Any], as_json: bool) -> int:
    return _run(canter.resume, given | {"path": folder}, as_json)


def _run(call: Any, given: dict[str, Any], as_json: bool) -> int:
    # Whatever the user's code prints is not the result, and the run's warnings are in the summary.
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        if not as_json:
            warnings.simplefilter("ignore", TrainingWarning)
        if given.get("callback"):
            given["callback"] = import_attribute(given["callback"])
        try:
            run = call(**given)
        except canter.CanterError as error:
            if given.get("debug") and error.__cause__ is not None:
                print(scrubbed("".join(traceback.format_exception(error.__cause__))))
            raise
        score, cost = (None, None) if run.interrupted else _final_score(run)
    path = str(given.get("out") or given["path"])
    if run.interrupted:
        go_on = shlex.join(["canter", "resume", path])
        print(f"Stopped and saved at step {run.steps:,}. To go on: {go_on}", file=sys.stderr)
    limit = run.config["cost_limit"]
    if as_json:
        facts = "steps", "updates", "backend", "seconds", "compile_seconds", "steps_per_second"
        summary = {name: getattr(run, name) for name in facts}
        within = None if limit is None or cost is None else cost <= limit
        summary |= {"return_mean": score, "cost_mean": cost, "within_limit": within}
        print(json.dumps(summary | {"warnings": run.warnings, "path": path}))
    elif not run.interrupted:
        print(
            f"{_outcome(run, score, cost)} after {run.steps:,} steps in {run.seconds:.1f} s. "
            f"Saved in {path}"
        )
        if limit is not None and cost is not None:
            print(f"The policy {verdict(cost, limit)}.")
        elif limit is not None:
            print("Whether it keeps the cost limit was not measured, as that needs an environment.")
        for text in run.warnings:
            print(f"Warning: {text}")
    return INTERRUPTED if run.interrupted else 0


def _outcome(run: canter.Run, score: float | None, cost: float | None) -> str:
    if score is not None:
        with_cost = "" if cost is None else f" and cost {readable(cost)}"
        return f"Return {readable(score)}{with_cost} over {run.config['eval_episodes']} episodes,"
    last = run.last_row
    errors = [f"{words} {readable(last[name])}" for name, words in HELD_OUT.items() if name in last]
    return f"Held-out {' and '.join(errors)}," if errors else "Finished"


def _final_score(run: canter.Run) -> tuple[float | None, float | None]:
    return final_score(run, run.config["env"], run.config["eval_env"])
