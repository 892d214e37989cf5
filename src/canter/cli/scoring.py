"""`canter eval`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import read_pairs


def evaluate(
    path: Path,
    env: str | None,
    env_args: list[str] | None,
    trust: bool,
    loading: dict[str, Any],
    playing: dict[str, Any],
    as_json: bool,
) -> None:
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        policy = canter.load(path, trust=trust, **loading)
        given_kwargs = read_pairs(env_args, "--env-arg") or None
        env, env_kwargs = policy._origin.environment(env, given_kwargs, trust)
        result = canter.evaluate(policy, env, env_kwargs=env_kwargs, **playing)
    summary = {
        "episodes": len(result.returns),
        "return_mean": result.returns.mean(),
        "return_std": result.returns.std(),
        "cost_mean": result.costs.mean() if result.reports_cost else None,
        "length_mean": result.lengths.mean(),
        "returns": result.returns.tolist(),
        "costs": result.costs.tolist(),
        "lengths": result.lengths.tolist(),
    }
    print(json.dumps(summary) if as_json else f"{env}: {result}")
