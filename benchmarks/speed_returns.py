"""Compare what the libraries learn on the speed workloads where three seeds cannot tell.

Adds untimed runs, kept in speed_returns.json, to those of speed.py, and writes the table in
docs/performance.md.
"""

import argparse
import json
from pathlib import Path
from statistics import median

from common.jobs import on_all_cores
from common.publishing import HERE, number, publish, table
from speed import PEERS, RESULTS, ROUNDS, install_peers, label, run_one

UNTIMED = HERE / "results" / "speed_returns.json"
NOISY_WORKLOADS = "dqn-cartpole", "ppo-hopper"
SEEDS = 10


def final_return(job: tuple[str, str, int, Path]) -> tuple[str, str, int, float]:
    name, who, seed, peers = job
    return name, who, seed, run_one(who, name, seed, peers, threads=1)["score"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-peers", help="their own venv")
    parser.add_argument("--only-canter", action="store_true", help="keep the peers' runs")
    arguments = parser.parse_args()
    peers = arguments.peers if arguments.only_canter else install_peers(arguments.peers)
    timed, untimed = (json.loads(path.read_text()) for path in (RESULTS, UNTIMED))
    shown = [
        (name, who)
        for name in NOISY_WORKLOADS
        for who in timed[name]
        if who not in ("limits", "workers")  # workers change nothing that is learned
    ]
    wanted = [(name, who) for name, who in shown if not (arguments.only_canter and who in PEERS)]
    jobs = [(name, who, seed, peers) for name, who in wanted for seed in range(ROUNDS, SEEDS)]
    for name, who, seed, score in on_all_cores(final_return, jobs):
        untimed.setdefault(name, {}).setdefault(who, {})[str(seed)] = round(score)
        UNTIMED.write_text(json.dumps(untimed, indent=1, sort_keys=True) + "\n")
    rows = []
    for name, who in shown:
        each = [run["score"] for run in timed[name][who]]
        each += [untimed[name][who][str(seed)] for seed in range(ROUNDS, SEEDS)]
        middle, mean = number(median(each)), number(sum(each) / SEEDS)
        rows.append([name, label(who), f"**{middle}**", mean, "; ".join(map(number, each))])
    text = table(["Workload", "Library", "Median", "Mean", f"Seeds 0 to {SEEDS - 1}"], rows)
    print(text)
    publish("performance.md", "returns", text)


if __name__ == "__main__":
    main()
