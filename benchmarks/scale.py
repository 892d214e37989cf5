"""Measure start-up, long runs, sweeps and collectors. Writes to docs/performance.md.

Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from common.publishing import HERE, machine, number, publish, table
from common.workloads import WORKLOADS
from speed import ROUNDS, as_ratio, install_peers, timed, variables

CANTER = Path(sys.executable).with_name("canter")
SWEPT_SEEDS = 8


def seconds_of(command: list[Any], cache: str, until: str | None = None) -> float:
    """To the end of a command, or to its first line on standard error that holds `until`."""
    env, pipes = variables(cache), subprocess.PIPE
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with subprocess.Popen(
            list(map(str, command)), cwd=folder, env=env, stdout=pipes, stderr=pipes, text=True
        ) as process:
            if until is None:
                errors = process.communicate()[1]
                assert process.returncode == 0, errors
                return time.perf_counter() - started
            assert any(until in line for line in process.stderr)
            seconds = time.perf_counter() - started
            process.kill()
    return seconds


def flags_of(name: str) -> list[Any]:
    workload = WORKLOADS[name]
    sets = [f"--set={key}={x}" for key, x in (workload.options | {"eval_every": 0}).items()]
    return [workload.algo, workload.env, "--steps", workload.steps, "--preset", "none", *sets]


def start() -> str:
    peers, rows = install_peers(HERE / ".venv-peers"), []
    with tempfile.TemporaryDirectory() as cache:
        for words in ("--help", "list"):
            took = median(seconds_of([CANTER, words], cache) for _ in range(ROUNDS))
            rows.append([f"`canter {words}`", "", number(took, 2), ""])
        for name in ("ppo-cartpole", "dqn-cartpole", "sac-pendulum"):
            ours, workload = [CANTER, "train", *flags_of(name)], WORKLOADS[name]
            theirs = [peers, "-m", "timers.time_first_step", name]
            cold = seconds_of(ours, cache, "steps/s")
            pairs = [
                (seconds_of(ours, cache, "steps/s"), seconds_of(theirs, cache, "stepped"))
                for _ in range(ROUNDS)
            ]
            warm, peer = map(median, zip(*pairs, strict=True))
            shown = (number(seconds, 2) for seconds in (cold, warm, peer))
            rows.append([f"`{workload.algo}`'s first progress line", *shown])
    return table(["Seconds to", "Cold", "Warm", "SB3's first step"], rows)


def flat() -> str:
    rows = []
    for name, way in (
        ("ppo-cartpole", "compiled"),
        ("dqn-cartpole", "compiled"),
        ("dqn-cartpole", "host"),
    ):
        sizes = (
            [(1, 1), (10, 1), (10, 10)]
            if "buffer_size" in WORKLOADS[name].options
            else [(1, 1), (10, 1)]
        )
        for steps, replay in sizes:
            run = timed(sys.executable, "time_canter", way, name, 0, steps, replay)
            memory = (number(run[key] / 1e6) for key in ("early_bytes", "late_bytes"))
            rows.append([name, way, f"{steps}×", f"{replay}×", f"{1e6 / run['rate']:.1f}", *memory])
    headings = (
        "Workload",
        "Run as",
        "Steps",
        "Replay",
        "µs a step",
        "MB after a fifth",
        "MB at the end",
    )
    return table(headings, rows)


def sweep() -> str:
    flags, many = flags_of("ppo-cartpole"), ["--seeds", f"0-{SWEPT_SEEDS - 1}"]
    commands = {
        "One seed, by `train`": ["train", *flags],
        f"{SWEPT_SEEDS} seeds over cores": ["sweep", *flags, *many],
        f"{SWEPT_SEEDS} seeds in one batch": ["sweep", *flags, *many, "--parallel", "batch"],
    }
    times: dict[str, list[float]] = {what: [] for what in commands}
    for _ in range(ROUNDS):
        for what, command in commands.items():
            with tempfile.TemporaryDirectory() as cache:
                times[what].append(seconds_of([CANTER, *command], cache))
    one, rows = median(next(iter(times.values()))), []
    for what, each in times.items():
        ratio = median(each) / one
        rows.append([what, "; ".join(number(x, 1) for x in each), as_ratio(ratio)])
    return table(["ppo-cartpole", "Seconds, three times", "Of one seed's"], rows)


def collectors() -> str:
    rows = []
    for name in ("ppo-cartpole", "ppo-hopper", "dqn-cartpole", "sac-pendulum"):
        costs = timed(sys.executable, "time_collectors", name)
        collect, carry, learn = (costs[key] for key in ("collect", "carry", "learn"))
        shown = (number(1e6 * x, 1) for x in (collect, carry, learn))
        rows.append(
            [name, *shown, number(collect / (carry + learn), 1), number(1 / (carry + learn))]
        )
    headings = (
        "Workload",
        "Collect, µs",
        "Fetch, µs",
        "Learn, µs",
        "Collectors at balance",
        "Most steps a second",
    )
    return table(headings, rows)


def main() -> None:
    parts = {"start": start, "flat": flat, "sweep": sweep, "collectors": collectors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parser.parse_args().part
    text = f"{parts[part]()}\n\nMeasured on {machine()}."
    print(text)
    publish("performance.md", part, text)


if __name__ == "__main__":
    main()
