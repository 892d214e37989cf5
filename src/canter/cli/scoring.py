"""`canter eval`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import canter
from canter.cli.inputs import read_pairs
from canter.core.errors import OptionError
from canter.runs.limits import verdict
from canter.system.display import readable
from canter.system.imports import take_again


def policy_and_environment(
    path: Path, env: str | None, env_args: list[str] | None, loading: dict[str, Any]
) -> tuple[canter.Policy, Any, Any]:
    policy, env_kwargs = canter.load(path, **loading), read_pairs(env_args, "--env-arg") or None
    env = take_again("env", policy.batched.metadata.env, env, loading["trust"])
    if env is None:
        raise OptionError(f"{path} was trained without an environment. Name one after it.")
    return policy, env, env_kwargs


def evaluate(
    path: Path,
    env: str | None,
    env_args: list[str] | None,
    sets: list[str] | None,
    loading: dict[str, Any],
    playing: dict[str, Any],
    as_json: bool,
) -> None:
    with redirect_stdout(sys.stderr):  # whatever the user's code prints is not the result
        loading = read_pairs(sets, "--set") | loading
        policy, env, env_kwargs = policy_and_environment(path, env, env_args, loading)
        result = canter.evaluate(policy, env, env_kwargs=env_kwargs, **playing)
    limit, cost = policy.batched.algo.cost_limit, result.costs.mean()
    judged = limit is not None and result.reports_cost
    summary = {
        "episodes": len(result.returns),
        "return_mean": result.returns.mean(),
        "return_std": result.returns.std(),
        "cost_mean": result.costs.mean() if result.reports_cost else None,
        "within_limit": bool(cost <= limit) if judged else None,
        "length_mean": result.lengths.mean(),
        "returns": result.returns.tolist(),
        "costs": result.costs.tolist(),
        "lengths": result.lengths.tolist(),
    }
    by_agent = result.agent_returns or {}
    if by_agent:
        summary["agent_returns"] = {agent: own.tolist() for agent, own in by_agent.items()}
    each = "".join(f"\n  {agent}: return {readable(own.mean())}" for agent, own in by_agent.items())
    print(json.dumps(summary) if as_json else f"{env}: {result}{each}")
    if judged and limit is not None and not as_json:
        print(f"The policy {verdict(cost, limit)}.")
    if playing["video"] is not None:
        print(f"Filmed in {playing['video']}", file=sys.stderr)
