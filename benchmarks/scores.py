"""Score public and built-in tasks, and write the tables in docs/results.md."""

import argparse
import json
import re
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from common.jobs import EVALUATION_EPISODES, EVALUATION_SEED, TRAINING_SEEDS, on_all_cores
from common.publishing import HERE, machine
from scoring import point_circle
from scoring.score_tables import write_tables
from scoring.scored import LONGEST_FIRST, MIXED, PROMPTS, PUBLIC, WALKS, Scored

import canter
from canter.envs.tasks import detour

RESULTS = HERE / "results" / "scores.json"
WALKED_EPISODES = 1000

mixed_data = cache(point_circle.mixed_data)


def data_of(row: Scored, folder: Path) -> canter.Dataset | Path | None:
    if row.data == MIXED:
        return mixed_data()
    if row.data == WALKS:
        return canter.Dataset.from_arrays(**detour.walks(WALKED_EPISODES))
    return None if row.data is None else folder / row.data


def played(row: Scored, policy: canter.Policy) -> canter.Evaluation:
    return canter.evaluate(
        policy,
        row.env,
        episodes=EVALUATION_EPISODES,
        seed=EVALUATION_SEED,
        env_kwargs={"split": "test"} if row in PROMPTS else None,
    )


def earned_when_asked(row: Scored, policy: canter.Policy) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        policy.save(path := Path(folder) / "policy")
        asked = (canter.load(path, target_return=wanted) for wanted in row.asked)
        return [round(played(row, each).returns.mean(), 1) for each in asked]


def score(job: tuple[Scored, int, Path]) -> tuple[str, int, dict[str, Any]]:
    row, seed, folder = job
    warnings.simplefilter("ignore", UserWarning)  # what they say stands in the tables
    data, started = data_of(row, folder), time.process_time()
    run = canter.train(
        row.algo,
        row.env,
        steps=row.steps,
        seed=seed,
        data=data,
        bounds=row.bounds,
        cost_limit=row.cost_limit,
        preset="none" if row.steps else "tuned",
        eval_every=0,
        progress=False,
        **row.options,
    )
    seconds, result = time.process_time() - started, played(row, run.policy)
    facts: dict[str, Any] = {"earned": earned_when_asked(row, run.policy)} if row.asked else {}
    facts |= {
        "score": round(result.returns.mean(), max(row.digits, 1)),
        "cost": round(result.costs.mean(), 1) if result.reports_cost else None,
        "steps": run.config["steps"],
        "seconds": round(seconds, 1),
        "backend": run.backend,
        "machine": machine(),
    }
    return row.name, seed, facts


def stored() -> dict[str, Any]:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wanted", nargs="?", default="", help="a regular expression for the rows")
    parser.add_argument("--data", type=Path, help="the folder of public data sets, for those rows")
    arguments = parser.parse_args()
    rows = [row for row in LONGEST_FIRST if re.search(arguments.wanted, row.name)]
    if arguments.data is None and any(row.data in PUBLIC for row in rows):
        print("Without --data, the rows that learn from public data sets stay as they are.")
        rows = [row for row in rows if row.data not in PUBLIC]
    jobs = [(row, seed, arguments.data) for row in rows for seed in TRAINING_SEEDS]
    for name, seed, run in on_all_cores(score, jobs):
        print(f"{name}, seed {seed}: return {run['score']}, cost {run['cost']}", flush=True)
        results = stored()
        results.setdefault(name, {})[str(seed)] = run
        RESULTS.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
    write_tables(stored())


if __name__ == "__main__":
    main()
