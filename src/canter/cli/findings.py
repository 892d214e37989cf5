"""`canter check` and `canter report`."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import read_pairs


def check(env: str, env_args: list[str] | None, keywords: dict[str, Any], as_json: bool) -> None:
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        result = canter.check(env, env_kwargs=read_pairs(env_args, "--env-arg") or None, **keywords)
    print(json.dumps(asdict(result)) if as_json else result)


def report(folders: list[Path], out: Path, overwrite: bool, as_json: bool) -> None:
    result = canter.report(*folders, out=out, overwrite=overwrite)
    facts = {"summary": result.summary, "warnings": result.warnings, "path": str(out)}
    print(json.dumps(facts) if as_json else f"{result}\nSaved in {out}")
