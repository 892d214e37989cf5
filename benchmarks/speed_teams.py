"""Time Canter's MAPPO beside OpenRL's, each on its own Spread.

Run nothing else meanwhile. The runs are kept in speed_teams.json, and shown in docs/performance.md.
"""

import argparse
import itertools
import json
import sys
from pathlib import Path
from statistics import median

from common.publishing import HERE, number, publish, table
from speed import ROUNDS, Runs, install_peers, timed
from timers.time_teams import WORKLOADS

RESULTS = HERE / "results" / "speed_teams.json"
PROBE_ROLLOUTS = 2
ROLLOUTS = {"openrl": 8, "canter": 80}


def measure(name: str, peer: Path) -> Runs:
    def probe(setup: tuple[int, str]) -> float:
        return timed(peer, "time_teams", "openrl", name, 0, *setup, PROBE_ROLLOUTS)["rate"]

    setup, runs = max(itertools.product((1, 2), ("sync", "async")), key=probe), {}
    for seed in range(ROUNDS):
        for who, python in (("openrl", peer), ("canter", sys.executable)):
            run = timed(python, "time_teams", who, name, seed, *setup, ROLLOUTS[who])
            runs.setdefault(who, []).append(run | ({"setup": setup} if who == "openrl" else {}))
    return runs


def text(results: dict[str, Runs]) -> str:
    rows = []
    for name, runs in results.items():
        ours, theirs = ([run["rate"] for run in runs[who]] for who in ("canter", "openrl"))
        ratio = median(ours) / median(theirs)
        each = ("; ".join(map(number, rates)) for rates in (ours, theirs))
        rows.append([name, *each, f"**{ratio:.1f}×**"])
    peer = next(iter(results.values()))["openrl"][0]
    headings = "Networks", "Canter, three runs", "OpenRL, three runs", "Ratio of medians"
    return f"{table(headings, rows)}\n\nBeside OpenRL {peer['version']}, on {peer['machine']}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-openrl", help="its own venv")
    peer = install_peers(parser.parse_args().peers, "peers/teams.txt")
    results = {name: measure(name, peer) for name in WORKLOADS}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    print(text(results))
    publish("performance.md", "teams", text(results))


if __name__ == "__main__":
    main()
