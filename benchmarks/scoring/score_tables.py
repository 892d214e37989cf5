"""The tables in docs/results.md, from the runs that scores.py stored."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
from common.jobs import EVALUATION_EPISODES, EVALUATION_SEED, TRAINING_SEEDS
from common.publishing import number, publish, table
from scoring import particles, point_circle
from scoring.scored import (
    ASKED,
    CIRCLING,
    DETOUR,
    HYBRID,
    IMITATORS,
    OFFLINE,
    ONLINE,
    PROMPTS,
    ROBOTS,
    TEAMS,
    VELOCITY,
    Scored,
)

from canter.envs.tasks import word_problems

Runs = list[dict[str, Any]]


def cells(row: Scored, runs: Runs) -> dict[str, str]:
    middle = median(run["score"] for run in runs)
    return {
        "Algorithm": f"`{row.algo}`" + (f" with {row.variant}" if row.variant else ""),
        "Environment": row.env + (f" under {row.bounds}" if row.bounds else ""),
        "Data": Path(row.data or "").name,
        "Return": f"**{number(middle, row.digits)}**",
        "Seeds 0, 1, 2": ", ".join(number(run["score"], row.digits) for run in runs),
        "Settings": "defaults" if row.steps else "preset",
        "Steps": number(runs[0]["steps"]),
        "Seconds": number(median(run["seconds"] for run in runs)),
        "Published": row.published,
    }


def with_costs(row: Scored, runs: Runs) -> dict[str, str]:
    """Means, since a limit holds for the mean."""
    earned, cost = (mean(run[name] for run in runs) for name in ("score", "cost"))
    return cells(row, runs) | {
        "Return": f"**{number(earned)}**",
        "Cost": f"**{cost:.1f}**",
        "Costs of the seeds": ", ".join(f"{run['cost']:.1f}" for run in runs),
    }


def shown(rows: list[dict[str, str]], headings: str) -> str:
    names = headings.split("|")
    return table(names, [[row[name] for name in names] for row in rows])


def circling(measured: list[tuple[Scored, Runs]]) -> str:
    widths = np.full(EVALUATION_EPISODES, point_circle.SAFE_WIDTH)
    script, data = point_circle.play(widths, 0, EVALUATION_SEED), point_circle.mixed_data()
    safe = data.costs <= point_circle.COST_LIMIT
    yardsticks = [
        [name, len(returns), f"{returns.mean():.1f}", f"{costs.mean():.1f}"]
        for name, returns, costs in [
            ("The script", script.returns, script.costs),
            ("The mixed data", data.returns, data.costs),
            ("Its episodes within the limit", data.returns[safe], data.costs[safe]),
        ]
    ]
    rows = [with_costs(*pair) for pair in measured]
    headings = "Algorithm|Data|Return|Seeds 0, 1, 2|Cost|Costs of the seeds|Steps|Seconds"
    above = table(["Yardstick", "Episodes", "Return", "Cost"], yardsticks)
    return f"{above}\n\n{shown(rows, headings)}"


def asked(measured: list[tuple[Scored, Runs]]) -> str:
    rows = [
        [wanted, f"**{number(median(earned))}**", ", ".join(map(number, earned))]
        for row, runs in measured
        for wanted, *earned in zip(row.asked, *(run["earned"] for run in runs), strict=True)
    ]
    return table(["Asked for", "Earned", "Seeds 0, 1, 2"], rows)


def prompts(measured: list[tuple[Scored, Runs]]) -> str:
    task, generator = word_problems.make("test"), np.random.default_rng(0)

    def solved(rank: Callable[[Any], np.ndarray]) -> str:
        seeds = range(EVALUATION_SEED, EVALUATION_SEED + EVALUATION_EPISODES)
        picks = (np.argsort(-rank(task.reset(seed=seed)[0]))[: task.picks] for seed in seeds)
        return f"{mean(task.step(pick)[1] for pick in picks):.0%}"

    rows = [
        ["At random", solved(lambda obs: generator.random(task.offered)), ""],
        ["The likest texts", solved(lambda obs: obs["candidates"] @ obs["problem"]), ""],
    ]
    for row, runs in measured:
        shares = [run["score"] for run in runs]
        each = ", ".join(f"{share:.0%}" for share in shares)
        name = f"`{row.algo}`, with its {cells(row, runs)['Settings']}"
        rows.append([name, f"**{median(shares):.0%}**", each])
    return table(["Examples chosen", "Solved", "Seeds 0, 1, 2"], rows)


def teams(measured: list[tuple[Scored, Runs]]) -> str:
    tables, tenths = [], partial(number, digits=1)
    for env in dict.fromkeys(row.env for row, _ in measured):
        low, high = particles.yardsticks(env, EVALUATION_EPISODES, EVALUATION_SEED)
        rows = [
            [name, tenths(x), "", "", "", ""] for name, x in [("Random", low), ("Scripted", high)]
        ]
        for row, runs in (pair for pair in measured if pair[0].env == env):
            middle, known = median(run["score"] for run in runs), cells(row, runs)
            closed = (middle - low) / (high - low)
            each = ", ".join(tenths(run["score"]) for run in runs)
            shares = f"**{tenths(middle)}**", each, f"{closed:.0%}"
            rows.append([known["Algorithm"], *shares, known["Steps"], known["Seconds"]])
        tables.append(
            table([env, "Return", "Seeds 0, 1, 2", "Gap closed", "Steps", "Seconds"], rows)
        )
    return "\n\n".join(tables)


def write_tables(results: dict[str, Any]) -> None:
    def measured(rows: list[Scored]) -> list[tuple[Scored, Runs]]:
        whole = (row for row in rows if len(results.get(row.name, ())) == len(TRAINING_SEEDS))
        return [(row, [results[row.name][str(s)] for s in TRAINING_SEEDS]) for row in whole]

    scores = "Return|Seeds 0, 1, 2"
    machines = sorted({run["machine"] for runs in results.values() for run in runs.values()})
    plain = {
        "online": (ONLINE, f"Algorithm|Environment|Settings|{scores}|Steps|Seconds|Published"),
        "robots": (ROBOTS, f"Algorithm|Environment|{scores}|Steps|Published"),
        "hybrid": (HYBRID, "Algorithm|Settings|Return|Seeds 0, 1, 2|Steps"),
        "imitators": (IMITATORS, f"Algorithm|Environment|Data|Settings|{scores}|Steps"),
        "offline": (OFFLINE, f"Algorithm|Environment|Data|Settings|{scores}|Steps|Seconds"),
        "detour": (DETOUR, "Algorithm|Return|Seeds 0, 1, 2|Steps"),
    }
    sections = {
        section: shown([cells(*pair) for pair in measured(rows)], headings)
        for section, (rows, headings) in plain.items()
    } | {
        "asked": asked(measured([ASKED])),
        "prompts": prompts(measured(PROMPTS)),
        "circling": circling(measured(CIRCLING)),
        "velocity": shown(
            [with_costs(row, runs) for row, runs in measured(VELOCITY)],
            f"Algorithm|Environment|{scores}|Cost|Costs of the seeds|Steps|Seconds|Published",
        ),
        "teams": teams(measured(TEAMS)),
        "machine": f"Measured on {'; '.join(machines)}.",
    }
    for section, text in sections.items():
        publish("results.md", section, text)
