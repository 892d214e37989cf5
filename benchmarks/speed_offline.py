"""Time Canter's offline updates beside d3rlpy's.

Run nothing else meanwhile. The runs are kept in speed_offline.json, and shown in
docs/performance.md.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import median

from common.publishing import HERE, publish, table
from common.workloads import OFFLINE_WORKLOADS
from speed import ROUNDS, Runs, install_peers, timed

RESULTS = HERE / "results" / "speed_offline.json"
PROBE_SHARE = 0.25


def measure(name: str, peer: Path) -> Runs:
    def probe(threads: int) -> float:
        return timed(peer, "time_offline", "d3rlpy", name, 0, threads, PROBE_SHARE)["rate"]

    threads, runs = max((1, 2), key=probe), {}
    for seed in range(ROUNDS):
        for who, python in (("d3rlpy", peer), ("canter", sys.executable)):
            run = timed(python, "time_offline", who, name, seed, threads)
            runs.setdefault(who, []).append(run)
    return runs


def text(results: dict[str, Runs]) -> str:
    rows = []
    for name, runs in results.items():
        ours, theirs = ([run["rate"] for run in runs[who]] for who in ("canter", "d3rlpy"))
        ratio = median(ours) / median(theirs)
        each = ("; ".join(f"{rate:,.1f}" for rate in rates) for rates in (ours, theirs))
        rows.append([name, *each, f"**{ratio:.2f}×**"])
    peer = next(iter(results.values()))["d3rlpy"][0]
    headings = "Workload", "Canter, three runs", "d3rlpy, three runs", "Ratio of medians"
    return f"{table(headings, rows)}\n\nBeside d3rlpy {peer['version']}, on {peer['machine']}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-d3rlpy", help="its own venv")
    peer = install_peers(parser.parse_args().peers, "peers/offline.txt")
    results = {name: measure(name, peer) for name in OFFLINE_WORKLOADS}
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    print(text(results))
    publish("performance.md", "offline", text(results))


if __name__ == "__main__":
    main()
