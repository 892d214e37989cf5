"""Time how soon Canter, Stable-Baselines3 and SBX reach a good policy, each with tuned settings.

Run nothing else meanwhile. The runs are kept in speed_goals.json, and shown in docs/performance.md.
"""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from common.publishing import HERE, number, publish, table
from common.workloads import GOALS, WORKLOADS
from speed import PEERS, Runs, as_ratio, install_peers, label, quicker_threads, timed

RESULTS = HERE / "results" / "speed_goals.json"
SEEDS = 5


def measure(name: str, peers: Path) -> Runs:
    alike = next(key for key, workload in WORKLOADS.items() if workload.algo == GOALS[name].algo)
    threads, runs = quicker_threads(alike, peers), {}
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as kept:  # the cold run warms it
            for who in ("sb3", *GOALS[name].caches, "sbx"):
                python, library = (peers, who) if who in PEERS else (sys.executable, "canter")
                run = timed(python, "time_goal", library, name, seed, threads, kept=kept)
                runs.setdefault(who, []).append(run)
    return runs


def seconds(run: dict[str, Any]) -> float:
    return run["seconds"] if run["reached"] else math.inf


def tables(results: dict[str, Runs]) -> str:
    ratios, details = [], []
    for name, runs in results.items():
        goal, middle = GOALS[name], {who: median(map(seconds, own)) for who, own in runs.items()}
        for cache in goal.caches:
            ratio = min(middle[peer] for peer in PEERS) / middle[cache]
            shown = [number(middle[who], 1) for who in (cache, *PEERS)]
            what = f"`{goal.algo}` to {number(goal.score)} on {goal.env}"
            ratios.append([what, cache, *shown, as_ratio(ratio)])
        for who, own in runs.items():
            times = "; ".join(number(r["seconds"], 1) if r["reached"] else "never" for r in own)
            details.append(
                [goal.env, label(who), times, "; ".join(number(r["steps"]) for r in own)]
            )
    machines = {runs["sb3"][0]["machine"] for runs in results.values()}
    return "\n\n".join(
        [
            table(["Goal", "Cache", "Canter, s", "SB3, s", "SBX, s", "Sooner by"], ratios),
            f"Every run, for the seeds 0 to {SEEDS - 1}, on {' or '.join(sorted(machines))}:",
            table(["Environment", "Library", "Seconds", "Steps"], details),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=GOALS, help="time one goal")
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-peers", help="their own venv")
    arguments = parser.parse_args()
    peers = install_peers(arguments.peers)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in [arguments.only] if arguments.only else GOALS:
        results[name] = measure(name, peers)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    text = tables({name: results[name] for name in GOALS if name in results})
    print(text)
    publish("performance.md", "goals", text)


if __name__ == "__main__":
    main()
