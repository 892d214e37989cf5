"""Time Canter beside Stable-Baselines3 and SBX, and print the ratios.

Run nothing else meanwhile. The runs are kept in speed.json, and shown in docs/performance.md.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from common.publishing import HERE, machine, number, publish, table
from common.workloads import WORKLOADS
from figures.speed_figure import draw

RESULTS = HERE / "results" / "speed.json"
ROUNDS = 3
PEERS = {"sb3": "SB3", "sbx": "SBX"}
NAMES = PEERS | {"rejax": "Rejax"}
PROBE_SHARE = 0.1  # of a workload, to choose SB3's number of threads

Runs = dict[str, list[dict[str, Any]]]  # of one workload, by contender


@cache
def install_peers(folder: Path, requirements: str = "peers/online.txt") -> Path:
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", HERE / requirements], check=True)
    return python


def variables(cache: str) -> dict[str, str]:
    """Python may keep its bytecode, as it does for most users."""
    return os.environ | {
        "XDG_CACHE_HOME": cache,
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPATH": str(HERE),
    }


def timed(
    python: Path | str, script: str, *arguments: object, kept: str | None = None
) -> dict[str, Any]:
    """One run in a new process, with an empty compilation cache or the one `kept`."""
    command = [python, "-m", f"timers.{script}", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as empty:
        started, env = time.time(), variables(kept or empty)
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=env).stdout
    result = json.loads(output.splitlines()[-1])
    result["seconds"] = result.pop("finished") - started
    print(*arguments, result, file=sys.stderr)
    return result | {"machine": machine()}


def run_one(who: str, name: str, seed: int, peers: Path, threads: int) -> dict[str, Any]:
    if who in PEERS:
        return timed(peers, "time_peer", who, name, seed, threads)
    if who == "rejax":  # it needs an older Gymnasium than the others
        python = install_peers(HERE / ".venv-rejax", "peers/rejax.txt")
        return timed(python, "time_rejax", name, seed)
    return timed(sys.executable, "time_canter", who, name, seed)


def label(who: str) -> str:
    return NAMES.get(who, f"Canter, {who}")


def quicker_threads(name: str, peers: Path) -> int:
    """For SB3."""

    def probe(threads: int) -> float:
        return timed(peers, "time_peer", "sb3", name, 0, threads, PROBE_SHARE)["rate"]

    return max((1, 2), key=probe)


def measure(name: str, peers: Path) -> Runs:
    workload, threads, runs = WORKLOADS[name], quicker_threads(name, peers), {}
    for seed in range(ROUNDS):
        # Canter runs between the peers, so that it is near both in time.
        for who in ("sb3", *["rejax"] * workload.beside_rejax, *workload.ways, "sbx"):
            runs.setdefault(who, []).append(run_one(who, name, seed, peers, threads))
    return runs | {"limits": [timed(sys.executable, "time_limits", name)]}


def as_ratio(ratio: float) -> str:
    return f"**{ratio:.2f}×**"


def tables(results: dict[str, Runs]) -> str:
    ratios, details, beside_rejax = [], [], []
    for name, measured in results.items():
        workload, runs = WORKLOADS[name], {k: v for k, v in measured.items() if k != "limits"}
        rates = {who: median(run["rate"] for run in own) for who, own in runs.items()}
        for way in workload.ways:
            ratio, share = rates[way] / max(rates[peer] for peer in PEERS), ""
            for limits in (run["rates"][way] for run in measured.get("limits", ())):
                cause = min(limits, key=limits.get)
                share = f"{rates[way] / limits[cause]:.0%} of {number(limits[cause])} ({cause})"
            shown = [number(rates[who]) for who in (way, *PEERS)]
            ratios.append([name, way, *shown, as_ratio(ratio), share])
        if "rejax" in rates:
            ratio = as_ratio(rates["compiled"] / rates["rejax"])
            beside_rejax.append(
                f"On {name}, Rejax, which also compiles its whole loop, takes "
                f"{number(rates['rejax'])} steps a second. Canter's ratio is {ratio}."
            )
        for who, own in runs.items():
            each = ("; ".join(number(run[k]) for run in own) for k in ("rate", "seconds", "score"))
            details.append([name, label(who), *each])
    firsts = [
        (NAMES[who], runs[who][0]) for runs in results.values() for who in NAMES.keys() & runs
    ]
    versions = ", ".join(sorted({f"{peer} {run['version']}" for peer, run in firsts}))
    machines = [[name, runs["sb3"][0]["machine"]] for name, runs in results.items()]
    headings = "Workload", "Run as", "Canter", *PEERS.values(), "Ratio", "Of the limit"
    return "\n\n".join(
        [
            table(headings, ratios),
            *beside_rejax,
            "Every run, for the seeds 0, 1 and 2:",
            table(["Workload", "Library", "Steps a second", "Whole process, s", "Return"], details),
            f"The peers are {versions}. All runs of a workload share one machine:",
            table(["Workload", "Machine"], machines),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=WORKLOADS, help="time one workload")
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-peers", help="their own venv")
    arguments = parser.parse_args()
    peers = install_peers(arguments.peers)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in [arguments.only] if arguments.only else WORKLOADS:
        results[name] = measure(name, peers)
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")
    text = tables({name: results[name] for name in WORKLOADS if name in results})
    print(text)
    publish("performance.md", "speed", text)
    draw()


if __name__ == "__main__":
    main()
