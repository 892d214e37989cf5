"""Score the defaults on the suite, and write their tables in docs/results.md.

Finished runs are kept in defaults.json, so the same command goes on where it stopped. With --set it
tries options in place of scoring: on the tuning tasks and seeds only, and it stores nothing.
"""

import argparse
import json
import re
import subprocess
import time
import warnings
from pathlib import Path
from typing import Any

from common.jobs import on_all_cores
from common.publishing import HERE, machine
from speed import install_peers
from suite.logs import logged
from suite.runs import CANTER, SB3_NORMALIZED, TABLES, Run
from suite.tables import gap_closed, percent, write_tables
from suite.tasks import EVALUATION_EPISODES, EVALUATION_SEED, TASKS, TUNING, play

import canter

RESULTS = HERE / "results" / "defaults.json"
FIRST_TUNING_SEED, TUNING_EVALUATION_SEED = 10, 500
IMITATORS = "bc", "vae_bc", "ibc", "gail", "sqil_sac", "dqfd", "r2d3", "pd"
DEMONSTRATORS_NOISE = 0.1


def in_canter(run: Run, options: dict[str, Any]) -> dict[str, Any]:
    from canter.algos.registry import find

    task, data = TASKS[run.task], None
    if "data" in find(run.algo).about.needs:
        data = logged(task, DEMONSTRATORS_NOISE) if run.algo in IMITATORS else logged(task)
    started = time.process_time()
    trained = canter.train(
        run.algo,
        task.env,
        steps=run.steps,
        seed=run.seed,
        data=data,
        cost_limit=task.cost_limit,
        preset="none",
        progress=False,
        **options,
    )
    seconds = time.process_time() - started
    first = EVALUATION_SEED if run.seed < FIRST_TUNING_SEED else TUNING_EVALUATION_SEED
    played = canter.evaluate(trained.policy, task.env, episodes=EVALUATION_EPISODES, seed=first)
    means = {"return": played.returns.mean(), "cost": played.costs.mean()}
    return means | {"seconds": round(seconds, 1), "warnings": trained.warnings}


def in_sb3(run: Run, python: Path) -> dict[str, Any]:
    job = json.dumps([run.algo, run.task, run.seed, run.steps, run.library == SB3_NORMALIZED])
    command = [python, "-W", "ignore", "-m", "suite.sb3", job]
    return json.loads(subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout)


def score(job: tuple[Run, dict[str, Any], Path | None]) -> tuple[Run, dict[str, Any]]:
    run, options, python = job
    warnings.simplefilter("ignore", UserWarning)  # a run's own are stored with it
    result = in_canter(run, options) if run.library == CANTER else in_sb3(run, python)
    return run, result | {"machine": machine()}


def stored() -> dict[str, Any]:
    results = (
        json.loads(RESULTS.read_text()) if RESULTS.exists() else {"runs": {}, "yardsticks": {}}
    )
    for name, task in TASKS.items():
        if name not in results["yardsticks"]:
            results["yardsticks"][name] = {
                "random": play(task, None),
                "script": play(task, task.script),
            }
    return results


def store(results: dict[str, Any]) -> None:
    parts = (
        f'"{part}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(x)}" for key, x in sorted(entries.items()))
        + "\n}"
        for part, entries in results.items()
    )
    RESULTS.write_text("{" + ",\n".join(parts) + "}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    parser.add_argument("--only", default="", help='a regular expression, as "dqn pallets"')
    parser.add_argument("--again", action="store_true", help="repeat the runs that are stored")
    parser.add_argument("--set", type=json.loads, help='options to try, as {"gamma": 0.98}')
    parser.add_argument("--peers", type=Path, default=HERE / ".venv-peers", help="their own venv")
    given = parser.parse_args()
    if unknown := set(given.tables) - TABLES.keys():
        parser.error(f"there is no table {unknown.pop()!r}")
    results, trying = stored(), given.set is not None
    store(results)  # the yardsticks of any new task
    runs = [
        r for name in given.tables or TABLES for r in TABLES[name] if re.search(given.only, r.key)
    ]
    if trying:
        runs = [r._replace(seed=FIRST_TUNING_SEED + r.seed) for r in runs if r.task in TUNING]
    runs = [run for run in runs if given.again or run.key not in results["runs"]]
    python = install_peers(given.peers) if any(run.library != CANTER for run in runs) else None
    for run, result in on_all_cores(score, [(run, given.set or {}, python) for run in runs]):
        results = stored()
        results["runs"][run.key] = result
        print(
            f"{run.key}: {percent(gap_closed(run, results))}",
            *result.get("warnings", ()),
            flush=True,
        )
        if not trying:
            store(results)
    if not trying:
        store(results)
        write_tables(results)


if __name__ == "__main__":
    main()
