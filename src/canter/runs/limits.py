"""A cost limit: what it needs before a run starts, and the verdict at the end."""

import warnings

import numpy as np

from canter.algos.registry import fitting
from canter.core.algorithm import Algorithm, Online, uses_saute
from canter.core.errors import EnvError, OptionError
from canter.core.spec import Spec
from canter.envs.probe import PROBE_STEPS
from canter.runs.metrics import Row
from canter.system.display import readable

LAST_ROWS = 5  # of training costs, where the last policy was not evaluated


def check_given(algo: Algorithm) -> None:
    if algo.cost_limit is None and (uses_saute(algo) or "cost" in algo.about.needs):
        raise OptionError(
            f"{'saute' if uses_saute(algo) else algo.about.name} needs cost_limit (or "
            "--cost-limit): the most that an episode may cost on average."
        )


def refuse_without_cost(whose: str) -> None:
    raise EnvError(
        f"cost_limit is given, but {whose} reported no cost in {PROBE_STEPS:,} steps. Give it in "
        'info["cost"] at every step, also when it is 0, or as the third of six values.'
    )


def warn_if_ignored(algo: Algorithm, spec: Spec) -> None:
    if algo.cost_limit is None or uses_saute(algo) or "cost" in algo.about.needs:
        return
    others = fitting(spec.action_kind, (*algo.about.needs, "cost"))
    others += ["saute=True"] if isinstance(algo, Online) and not spec.agent_axis else []
    advice = f" These do: {', '.join(others)}." if others else ""
    warnings.warn(
        f"{algo.about.name} does not learn to keep cost_limit, which here only decides which "
        f"policy is saved as the best.{advice}",
        stacklevel=5,
    )


def last_cost(rows: list[Row]) -> float | None:
    """Return the latest policy's cost: as evaluated, or else as the last episodes of training
    show.
    """
    if rows and "eval/cost" in rows[-1]:
        return rows[-1]["eval/cost"]
    costs = [row["train/cost"] for row in rows if "train/cost" in row][-LAST_ROWS:]
    costs = costs or [row["eval/cost"] for row in rows if "eval/cost" in row][-1:]
    return float(np.mean(costs)) if costs else None


def verdict(cost: float, limit: float) -> str:
    side = "within" if cost <= limit else "over"
    return (
        f"is {side} the cost limit: an episode costs {readable(cost)}, "
        f"and the limit is {readable(limit, 6)}"
    )


def judge(limit: float | None, rows: list[Row]) -> bool | None:
    cost = None if limit is None else last_cost(rows)
    if limit is None or cost is None:
        return None
    if cost > limit:
        warnings.warn(f"The final policy {verdict(cost, limit)}.", stacklevel=6)
    return cost <= limit
